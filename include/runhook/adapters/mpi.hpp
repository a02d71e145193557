#pragma once

#include <mpi.h>

#include <algorithm>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <deque>
#include <limits>
#include <span>
#include <string>
#include <string_view>

#include "runhook/core/error.hpp"
#include "runhook/core/format.hpp"
#include "runhook/distributed/coordinator.hpp"
#include "runhook/os/console.hpp"
#include "runhook/os/host.hpp"

namespace runhook::inline RUNHOOK_ABI {

/// The options of an `MpiCoordinator`.
struct MpiOptions {
  /// Agree only on every this many steps, and on those that a hook waits for. A stop, a checkpoint
  /// request or a hook's error on one rank waits until then.
  std::int64_t agree_every = 1;
  /// A rank that has failed or left the loop aborts the job once another rank has been inside a
  /// step that it has left or skipped for this long, since that rank may be waiting for it in a
  /// collective.
  Duration grace = std::chrono::seconds(20);
  /// Otherwise the other ranks may only be slow. It then waits this long, with periodic warnings.
  Duration timeout = std::chrono::hours(1);
};

/// Coordinates over a duplicate of a communicator, so it never mixes with the user's messages.
/// Every rank must construct it. It must outlive the session.
class MpiCoordinator final : public Coordinator {
 public:
  /// A collective over `communicator`. Throws `ConfigError` before `MPI_Init` or if `agree_every`
  /// is less than 1, and `IoError` if the communicator cannot be duplicated.
  explicit MpiCoordinator(MPI_Comm communicator, const MpiOptions& options = {})
      : options_(options) {
    if (options.agree_every < 1)
      throw ConfigError(
          detail::format_message("agree_every is {}, and must be 1 or more", options.agree_every));
    int is_initialized = 0;
    MPI_Initialized(&is_initialized);
    if (is_initialized == 0)
      throw ConfigError("call MPI_Init before constructing an MpiCoordinator");
    if (MPI_Comm_dup(communicator, &communicator_) != MPI_SUCCESS)
      throw IoError("cannot duplicate the MPI communicator");
    // Ranks cannot agree on how to handle a communication error.
    MPI_Comm_set_errhandler(communicator_, MPI_ERRORS_ARE_FATAL);
    MPI_Comm_rank(communicator_, &rank_);
    MPI_Comm_size(communicator_, &size_);
  }
  MpiCoordinator(const MpiCoordinator&) = delete;
  MpiCoordinator& operator=(const MpiCoordinator&) = delete;

  /// Frees the duplicate, unless MPI has been finalized.
  ~MpiCoordinator() override {
    if (is_finalized()) return;
    for (PendingSend& send : pending_sends_) {
      MPI_Cancel(&send.request);
      MPI_Wait(&send.request, MPI_STATUS_IGNORE);
    }
    MPI_Comm_free(&communicator_);
  }

  int rank() const override { return rank_; }
  int size() const override { return size_; }
  std::int64_t agree_every() const override { return options_.agree_every; }

  /// Each rank notifies the next in a ring. If some ranks have left a step and others are inside
  /// it, such a pair are neighbours.
  void notify_step_state(std::int64_t global_step, bool is_in_step) override {
    constexpr std::int64_t max_queued_notice_count = 256;
    global_step_ = global_step;
    PendingSend& send = pending_sends_.emplace_back(StepState{global_step, is_in_step});
    MPI_Isend(&send.state, 2, MPI_INT64_T, (rank_ + 1) % size_, 0, communicator_, &send.request);
    while (!pending_sends_.empty() && test_request(pending_sends_.front().request))
      pending_sends_.pop_front();
    if (++expected_notice_count_ > max_queued_notice_count) receive_expected_notices();
  }

  /// To the next rank, this is a step that never ends.
  void notify_exit() override {
    if (!is_finalized()) notify_step_state(std::numeric_limits<std::int64_t>::max(), true);
  }

  void maximum(std::span<std::int64_t> values, std::string_view failure_message) override {
    // Non-blocking on every rank, since that does not match a blocking call and any rank may need
    // it.
    MPI_Request request = MPI_REQUEST_NULL;
    MPI_Iallreduce(MPI_IN_PLACE, values.data(), static_cast<int>(values.size()), MPI_INT64_T,
                   MPI_MAX, communicator_, &request);
    if (!failure_message.empty()) wait_or_abort(request, failure_message);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    receive_expected_notices();
  }

  void sum(std::span<double> values) override {
    MPI_Allreduce(MPI_IN_PLACE, values.data(), static_cast<int>(values.size()), MPI_DOUBLE, MPI_SUM,
                  communicator_);
  }

  void broadcast(std::string& text, int root) override {
    auto size = static_cast<int>(text.size());
    MPI_Bcast(&size, 1, MPI_INT, root, communicator_);
    text.resize(static_cast<std::size_t>(size));
    MPI_Bcast(text.data(), size, MPI_CHAR, root, communicator_);
  }

 private:
  struct StepState {
    std::int64_t global_step = 0;
    std::int64_t is_in_step = 0;
  };

  struct PendingSend {
    StepState state;
    MPI_Request request = MPI_REQUEST_NULL;
  };

  static bool is_finalized() {
    int flag = 0;
    MPI_Finalized(&flag);
    return flag != 0;
  }

  static bool test_request(MPI_Request& request) {
    int is_complete = 0;
    MPI_Test(&request, &is_complete, MPI_STATUS_IGNORE);
    return is_complete != 0;
  }

  /// Returns false if no notice has arrived.
  bool receive_notice() {
    const int previous_rank = (rank_ + size_ - 1) % size_;
    int has_notice = 0;
    MPI_Iprobe(previous_rank, 0, communicator_, &has_notice, MPI_STATUS_IGNORE);
    if (has_notice == 0) return false;
    MPI_Recv(&previous_rank_state_, 2, MPI_INT64_T, previous_rank, 0, communicator_,
             MPI_STATUS_IGNORE);
    --expected_notice_count_;
    return true;
  }

  void receive_expected_notices() {
    while (expected_notice_count_ > 0 && receive_notice()) {
    }
  }

  void wait_or_abort(MPI_Request& request, std::string_view failure_message) {
    Clock& clock = system_clock();
    const TimePoint start_time = clock.now();
    TimePoint grace_start_time = start_time;
    Duration next_warning_time = options_.grace;
    for (; !test_request(request); clock.sleep_for(std::chrono::microseconds(200))) {
      while (receive_notice()) {
      }
      const TimePoint now = clock.now();
      const Duration elapsed = now - start_time;
      if (previous_rank_state_.is_in_step == 0 || previous_rank_state_.global_step < global_step_)
        grace_start_time = now;
      const bool is_aborting =
          now - grace_start_time > options_.grace || elapsed > options_.timeout;
      if (!is_aborting && elapsed < next_warning_time) continue;
      next_warning_time = elapsed + std::max<Duration>(3 * options_.grace, std::chrono::seconds(1));
      detail::Console().write_warning(detail::format_message(
          "rank {} is {}, since the other ranks have not responded in {:.0f} s: {}", rank_,
          is_aborting ? "aborting the job" : "still waiting", detail::to_seconds(elapsed),
          failure_message));
      if (is_aborting) MPI_Abort(communicator_, 1);
    }
  }

  MpiOptions options_;
  MPI_Comm communicator_ = MPI_COMM_NULL;
  int rank_ = 0;
  int size_ = 1;

  std::int64_t global_step_ = 0;
  StepState previous_rank_state_;
  std::deque<PendingSend> pending_sends_;
  std::int64_t expected_notice_count_ =
      0;  // As many as this rank has sent, if the ranks are in step.
};

}  // namespace runhook::inline RUNHOOK_ABI
