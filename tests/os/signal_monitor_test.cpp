#include <csignal>
#include <memory>
#include <runhook/core/error.hpp>
#include <runhook/os/signal_monitor.hpp>
#include <vector>

#include "support/assertions.hpp"

namespace signal_monitor_test {

using rh::detail::SignalMonitor;

class SignalMonitorTest : public testing::Test {
 protected:
  void SetUp() override { previous_handler_ = std::signal(SIGTERM, SIG_IGN); }
  void TearDown() override { (void)std::signal(SIGTERM, previous_handler_); }

  static std::unique_ptr<SignalMonitor> make_monitor() {
    return std::make_unique<SignalMonitor>(std::vector{SIGTERM});
  }

 private:
  void (*previous_handler_)(int) = SIG_DFL;
};

TEST_F(SignalMonitorTest, ReceivesSignalAfterEarlierMonitorIsDestroyed) {
  auto first = make_monitor();
  const auto second = make_monitor();
  first.reset();
  ASSERT_EQ(std::raise(SIGTERM), 0);
  EXPECT_EQ(second->get_received_signal(), SIGTERM);
}

TEST_F(SignalMonitorTest, IgnoresSignalFromBeforeConstruction) {
  const auto first = make_monitor();
  ASSERT_EQ(std::raise(SIGTERM), 0);
  EXPECT_EQ(make_monitor()->get_received_signal(), 0);
}

TEST_F(SignalMonitorTest, LastMonitorRestoresPreviousHandler) {
  auto first = make_monitor();
  auto second = make_monitor();
  first.reset();
  ASSERT_EQ(std::raise(SIGTERM), 0);
  second.reset();
  EXPECT_EQ(std::signal(SIGTERM, SIG_IGN), SIG_IGN);
}

TEST_F(SignalMonitorTest, RejectsUncatchableSignal) {
  constexpr int sigkill = 9;  // Windows does not define SIGKILL.
  EXPECT_THROW(SignalMonitor({SIGTERM, sigkill}), rh::ConfigError);
  EXPECT_EQ(std::signal(SIGTERM, SIG_IGN), SIG_IGN);
}

}  // namespace signal_monitor_test
