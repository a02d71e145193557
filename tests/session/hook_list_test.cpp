#include <functional>
#include <type_traits>
#include <utility>

#include "support/assertions.hpp"
#include "support/test_hooks.hpp"
#include "support/training_fixture.hpp"

namespace hook_list_test {

// An lvalue hook must be wrapped in std::ref, so that it is never copied by accident.
static_assert(!std::is_constructible_v<rh::HookList, CountingHook&>);
static_assert(!std::is_constructible_v<rh::HookList, CountingHook, const CountingHook&>);
static_assert(
    std::is_constructible_v<rh::HookList, CountingHook, std::reference_wrapper<CountingHook>>);

using HookListTest = TrainingFixture;

TEST_F(HookListTest, ReferenceFromAddRemainsValidAfterMove) {
  rh::HookList hooks{stop_at(3)};
  const CountingHook& hook = hooks.add(CountingHook("a"));
  rh::MonitoredSession session(model, {.hooks = std::move(hooks)});
  session.train();
  EXPECT_EQ(hook.count, 3);
}

}  // namespace hook_list_test
