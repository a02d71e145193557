#include <fmt/format.h>

#include <memory>
#include <runhook/session/session_run_hook.hpp>

namespace rh = runhook;

struct PrintLoss : rh::SessionRunHook {
  void before_run(rh::SessionRunContext& /*context*/, rh::SessionRunArgs& args) override {
    args.fetch("loss");
  }
  void after_run(rh::SessionRunContext& context, const rh::SessionRunValues& values) override {
    fmt::print("{}: {}\n", context.global_step(), values.scalar("loss"));
  }
};

std::unique_ptr<rh::SessionRunHook> make_hook() { return std::make_unique<PrintLoss>(); }
