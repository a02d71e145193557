#include <functional>
#include <string>
#include <thread>
#include <vector>

#include "support/assertions.hpp"
#include "support/step_functions.hpp"
#include "support/test_hooks.hpp"
#include "support/training_fixture.hpp"

namespace session_run_hook_test {

class SessionRunHookTest : public TrainingFixture {
 protected:
  std::vector<std::string> calls;
};

TEST_F(SessionRunHookTest, ReceivesCallsInDocumentedOrder) {
  train({.hooks = {RecordingHook(calls, "h"), stop_at(1)}});
  EXPECT_THAT(calls, ElementsAre("h.track", "h.begin", "h.after_create_session",
                                 "h.before_checkpoint", "h.before_run", "h.after_run", "h.on_stop",
                                 "h.before_checkpoint", "h.end"));
}

TEST_F(SessionRunHookTest, RunsOnCallingThread) {
  RecordingHook hook(calls, "h");
  train({.hooks = {std::ref(hook), stop_at(1)}});
  EXPECT_THAT(hook.get_thread_ids(), ElementsAre(std::this_thread::get_id()));
}

TEST_F(SessionRunHookTest, IsOrderedByPlaceThenListIndex) {
  run_hooks(do_nothing, {RecordingHook(calls, "log", rh::Place::logging), RecordingHook(calls, "a"),
                         RecordingHook(calls, "eval", rh::Place::evaluation),
                         RecordingHook(calls, "b"), stop_at(0)});
  calls.resize(4);
  EXPECT_THAT(calls, ElementsAre("eval.track", "a.track", "b.track", "log.track"));
}

TEST_F(SessionRunHookTest, StateIsRestoredByNameWhenHookListChanges) {
  train({.hooks = {CountingHook("kept"), CountingHook("removed"), stop_at(2)}});
  CountingHook kept_hook("kept"), added_hook("added");
  train({.hooks = {stop_at(5), std::ref(added_hook), std::ref(kept_hook)}});
  EXPECT_EQ(kept_hook.count, 5);
  EXPECT_EQ(added_hook.count, 3);
}

}  // namespace session_run_hook_test
