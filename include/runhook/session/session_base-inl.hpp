#pragma once

#include <cstddef>
#include <cstdint>
#include <exception>
#include <span>

#include "runhook/checkpoint/item_tree.hpp"
#include "runhook/os/host.hpp"
#include "runhook/session/detail/session_engine.hpp"
#include "runhook/session/session_base.hpp"

namespace runhook::inline RUNHOOK_ABI {

namespace detail {

/// Moving a functor would leave its tracked members behind, and every checkpoint would save them
/// unchanged.
inline void throw_if_tracked_within(const Variables& variables,
                                    std::span<const std::byte> functor) {
  if (functor.empty()) return;
  for (const TrackedItem& item : flatten_variables(variables)) {
    const auto address =
        reinterpret_cast<std::uintptr_t>(item.variable ? item.variable->object() : nullptr);
    if (address - reinterpret_cast<std::uintptr_t>(functor.data()) >= functor.size()) continue;
    throw ConfigError(
        format_message("{} is tracked inside a functor that is being moved into the session. Pass "
                       "the functor as an lvalue, which is borrowed",
                       quote_json(item.name)));
  }
}

}  // namespace detail

template <class Options>
SessionBase::SessionBase(Options& options, std::span<const std::byte> moved_functor)
    : state_(options.clock != nullptr ? *options.clock : system_clock()),
      engine_((detail::throw_if_tracked_within(options.variables, moved_functor),
               new detail::SessionEngine(state_, options))),
      step_(state_, engine_->get_context()) {
  engine_->start_session();
}

RUNHOOK_INLINE SessionBase::~SessionBase() = default;

RUNHOOK_INLINE const SessionRunValues& SessionBase::values() const {
  return engine_->get_context().values();
}

RUNHOOK_INLINE void SessionBase::request_stop(StopReason reason) { engine_->request_stop(reason); }

RUNHOOK_INLINE Outcome SessionBase::close(StopReason reason) {
  return engine_->close_session(reason);
}

[[gnu::noinline]] RUNHOOK_INLINE bool SessionBase::begin_step_with_hooks() {
  return engine_->begin_step();
}

[[gnu::noinline]] RUNHOOK_INLINE bool SessionBase::end_step_with_hooks() {
  return engine_->end_step();
}

[[gnu::noinline]] RUNHOOK_INLINE void SessionBase::handle_step_exception() {
  engine_->handle_step_exception(std::current_exception());
}

RUNHOOK_INLINE void SessionBase::abandon_step() { engine_->abandon_step(); }

}  // namespace runhook::inline RUNHOOK_ABI
