#pragma once

#include <chrono>
#include <string>

#include "runhook/checkpoint/checkpoint_store.hpp"
#include "runhook/checkpoint/item_tree.hpp"
#include "runhook/checkpoint/snapshot.hpp"
#include "runhook/core/format.hpp"
#include "runhook/core/path.hpp"
#include "runhook/session/detail/run_configuration.hpp"
#include "runhook/session/detail/run_initializer.hpp"

namespace runhook::inline RUNHOOK_ABI::detail {

/// Writes the hyperparameters, and a table of them and of the variables, under step 0.
inline void write_run_description(SummarySink& sink, const Variables& variables,
                                  const HParams& hparams) {
  const Snapshot snapshot(flatten_variables(variables));
  std::string text = "| Variable | Type | Shape | Bytes |\n|---|---|---|--:|\n";
  for (const TensorEntry& entry : snapshot.get_entries()) {
    text += format_message("| {} | {} | {} | {} |\n", escape_markdown(entry.name), entry.dtype,
                           to_string(Shape(entry.shape)), entry.end - entry.begin);
  }
  text += format_message("| **Total** | | | {} |\n", snapshot.get_data_size());
  if (!hparams.empty()) text += "\n| Hyperparameter | Value |\n|---|---|\n";
  for (const auto& [name, hparam] : hparams)
    text += format_message("| {} | {} |\n", escape_markdown(name),
                           escape_markdown(format_hparam(hparam, 6)));
  sink.text("description", text, 0);
  if (!hparams.empty()) sink.hparams(hparams);
}

RUNHOOK_INLINE void RunInitializer::wait_for_first_checkpoint(SessionRunContext& context) const {
  const TimePoint start_time = context.now();
  while (context.checkpoint_store().list_steps().empty()) {
    if (context.now() - start_time >= max_wait_) {
      throw CheckpointError(format_message(
          "the chief has saved nothing in {} within max_wait ({} s)",
          format_path(context.checkpoint_dir()), format_number(to_seconds(max_wait_))));
    }
    context.clock().sleep_for(std::chrono::milliseconds(100));
  }
}

RUNHOOK_INLINE void RunInitializer::initialize_run(SessionRunContext& context,
                                                   const HParams& hparams) const {
  const Variables& variables = context.variables();
  if (init_fn_) init_fn_();
  if (warm_start_) context.log(to_string(warm_start(variables, *warm_start_, context.storage())));
  if (context.is_chief() && (context.has_saver() || !hparams.empty()))
    write_run_description(context.summaries(), variables, hparams);
}

}  // namespace runhook::inline RUNHOOK_ABI::detail
