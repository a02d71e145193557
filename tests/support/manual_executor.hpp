#pragma once

#include <deque>
#include <functional>
#include <runhook/io/executor.hpp>
#include <utility>

/// Runs tasks on the test's thread, and only when it is told to or is waited for.
struct ManualExecutor final : runhook::Executor {
  void submit_task(std::function<void()> task) override { tasks.push_back(std::move(task)); }

  bool run_queued_task() override {
    if (tasks.empty()) return false;
    const std::function<void()> task = std::move(tasks.front());
    tasks.pop_front();
    task();
    return true;
  }

  void run_all_tasks() {
    while (run_queued_task()) {
    }
  }

  std::deque<std::function<void()>> tasks;
};
