#pragma once

#include <algorithm>
#include <barrier>
#include <cstddef>
#include <cstdint>
#include <exception>
#include <functional>
#include <runhook/runhook.hpp>
#include <span>
#include <string>
#include <string_view>
#include <thread>
#include <vector>

/// A rank that is a thread of this process.
class ThreadCoordinator final : public runhook::Coordinator {
 public:
  struct Group {
    explicit Group(int rank_count)
        : barrier(rank_count), slots(static_cast<std::size_t>(rank_count)) {}

    std::barrier<> barrier;
    std::vector<const void*> slots;
  };

  ThreadCoordinator(Group& group, int rank_index, std::int64_t agreement_period)
      : group_(&group), rank_(rank_index), agreement_period_(agreement_period) {}

  int rank() const override { return rank_; }
  int size() const override { return static_cast<int>(group_->slots.size()); }
  std::int64_t agree_every() const override { return agreement_period_; }

  void maximum(std::span<std::int64_t> values, std::string_view /*failure_message*/) override {
    reduce_values(values, [](std::int64_t a, std::int64_t b) { return std::max(a, b); });
  }
  void sum(std::span<double> values) override { reduce_values(values, std::plus()); }
  void broadcast(std::string& text, int root) override {
    text = gather_values(text)[static_cast<std::size_t>(root)];
  }

 private:
  template <class T>
  std::vector<T> gather_values(const T& value) {
    group_->slots[static_cast<std::size_t>(rank_)] = &value;
    group_->barrier.arrive_and_wait();
    std::vector<T> values;
    values.reserve(group_->slots.size());
    for (const void* slot : group_->slots) values.push_back(*static_cast<const T*>(slot));
    group_->barrier.arrive_and_wait();
    return values;
  }

  template <class T, class Combine>
  void reduce_values(std::span<T> values, Combine combine) {
    const auto all = gather_values(std::vector<T>(values.begin(), values.end()));
    for (std::size_t i = 0; i < values.size(); ++i) {
      values[i] = all[0].at(i);
      for (std::size_t r = 1; r < all.size(); ++r) values[i] = combine(values[i], all[r].at(i));
    }
  }

  Group* group_;
  int rank_;
  std::int64_t agreement_period_;
};

/// Runs `run_rank` on each rank. Returns the message of each rank's exception, or an empty string.
inline std::vector<std::string> run_on_ranks(
    int rank_count, const std::function<void(runhook::Coordinator&)>& run_rank,
    std::int64_t agree_every = 1) {
  ThreadCoordinator::Group group(rank_count);
  std::vector<std::string> errors(static_cast<std::size_t>(rank_count));
  std::vector<std::thread> threads;
  threads.reserve(errors.size());
  for (int rank = 0; rank < rank_count; ++rank) {
    threads.emplace_back([&, rank] {
      ThreadCoordinator coordinator(group, rank, agree_every);
      try {
        run_rank(coordinator);
      } catch (const std::exception& error) {
        errors[static_cast<std::size_t>(rank)] = error.what();
      }
    });
  }
  for (std::thread& thread : threads) thread.join();
  return errors;
}
