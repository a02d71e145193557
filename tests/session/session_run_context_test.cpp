#include "support/assertions.hpp"
#include "support/checkpoint_files.hpp"
#include "support/test_hooks.hpp"
#include "support/training_fixture.hpp"

namespace session_run_context_test {

using SessionRunContextTest = TrainingFixture;

TEST_F(SessionRunContextTest, RequestCheckpointSavesCurrentStep) {
  const auto request_checkpoint = [](rh::SessionRunContext& context) {
    context.request_checkpoint();
  };
  train({.hooks = {stop_at(8), rh::on_after_run(rh::every_steps(3), request_checkpoint)}});
  EXPECT_THAT(list_checkpoint_steps(run_directory), ElementsAre(0, 3, 6, 8));
}

}  // namespace session_run_context_test
