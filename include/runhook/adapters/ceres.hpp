#pragma once

#include <ceres/ceres.h>

#include <algorithm>
#include <cstdint>
#include <exception>
#include <optional>
#include <utility>
#include <vector>

#include "runhook/adapters/ceres_replica.hpp"
#include "runhook/training/monitored_training_session.hpp"

namespace runhook::inline RUNHOOK_ABI {

/// A step functor that reports an iteration which Ceres has already made.
struct CeresStep {
  /// Reports "cost", "gradient_max_norm", "step_norm" and, if it is positive,
  /// "trust_region_radius".
  void operator()(Step& step, const ceres::IterationSummary& iteration) const {
    step.report("cost", iteration.cost);
    step.report("gradient_max_norm", iteration.gradient_max_norm);
    step.report("step_norm", iteration.step_norm);
    if (iteration.trust_region_radius > 0)
      step.report("trust_region_radius", iteration.trust_region_radius);
  }
};

/// Makes each iteration of one call of `ceres::Solve` a step of a session.
class CeresCallback final : public ceres::IterationCallback {
 public:
  /// Construct it directly before `ceres::Solve`, with options that no other callback has had. It
  /// adds itself to them, has the solver update the parameters at each iteration, and continues the
  /// session's iteration count and trust region. Until `finish`, `problem` holds a replica except
  /// in hooks, so that those can evaluate it. All three arguments are borrowed. Hooks must not add
  /// or remove blocks.
  CeresCallback(MonitoredSession<CeresStep>& session, ceres::Solver::Options& options,
                ceres::Problem& problem)
      : session_(&session), problem_(&problem), replica_(problem, options) {
    options.update_state_every_iteration = true;
    options.callbacks.push_back(this);
    options.max_num_iterations -= static_cast<int>(
        std::min<std::int64_t>(session.global_step(), std::max(options.max_num_iterations, 0)));
    if (const Value* radius = session.values().latest("trust_region_radius"))
      options.initial_trust_region_radius =
          std::min(std::max(radius->scalar(), options.min_trust_region_radius),
                   options.max_trust_region_radius);
    replica_.show_replica();
  }
  CeresCallback(const CeresCallback&) = delete;
  CeresCallback& operator=(const CeresCallback&) = delete;
  ~CeresCallback() override = default;

  /// Runs one step, and ends the solve on a stop or a rollback. `finish` rethrows its exception.
  ceres::CallbackReturnType operator()(const ceres::IterationSummary& iteration) override {
    replica_.show_original();
    try {
      run_step(iteration);
    } catch (...) {
      error_ = std::current_exception();  // Ceres is not exception-safe.
    }
    replica_.show_replica();
    if (error_ || is_rolled_back_) return ceres::SOLVER_ABORT;
    return session_->should_stop() ? ceres::SOLVER_TERMINATE_SUCCESSFULLY : ceres::SOLVER_CONTINUE;
  }

  /// Call it after `ceres::Solve`. It rethrows a hook's error, or closes the session. After a
  /// rollback it returns nothing, with the checkpoint's parameters in place: solve again with a new
  /// callback.
  std::optional<Outcome> finish(const ceres::Solver::Summary& summary) {
    replica_.show_original();
    if (error_) std::rethrow_exception(error_);
    // A line search that converges does not call back for its last iteration.
    if (summary.IsSolutionUsable() && !summary.iterations.empty())
      run_step(summary.iterations.back());
    if (!is_rolled_back_)
      return session_->close(summary.IsSolutionUsable() ? StopReason::finished
                                                        : StopReason::failed);
    for (const auto& [block, values] : restored_blocks_)
      std::copy(values.begin(), values.end(), block);
    return std::nullopt;
  }

 private:
  void run_step(ceres::IterationSummary iteration) {
    // Ceres gives a rejected iteration the cost of the point that it tried.
    if (iteration.iteration == 0 || iteration.step_is_successful) cost_ = iteration.cost;
    iteration.cost = cost_;
    // Iteration 0 only evaluates the starting point.
    if (iteration.iteration <= last_iteration_ || session_->should_stop()) return;
    last_iteration_ = iteration.iteration;
    is_rolled_back_ = !session_->run(iteration);
    if (is_rolled_back_) copy_restored_parameters();
  }

  /// The solver overwrites the parameters before it returns.
  void copy_restored_parameters() {
    std::vector<double*> blocks;
    problem_->GetParameterBlocks(&blocks);
    for (double* block : blocks)
      restored_blocks_.emplace_back(
          block, std::vector(block, block + problem_->ParameterBlockSize(block)));
  }

  MonitoredSession<CeresStep>* session_;
  const ceres::Problem* problem_;
  detail::CeresReplica replica_;
  std::exception_ptr error_;
  int last_iteration_ = 0;
  double cost_ = 0;
  bool is_rolled_back_ = false;
  std::vector<std::pair<double*, std::vector<double>>> restored_blocks_;
};

/// The result of `solve`.
struct CeresResult {
  /// `failed` for an unusable solution, and `finished` also if Ceres reaches its own limits.
  Outcome outcome{};
  /// That of the last call of `ceres::Solve`. It is empty if the session had no step left to take.
  ceres::Solver::Summary summary{};
};

/// Solves under a training session, whose variables should be the parameter blocks. A resumed solve
/// continues from the saved iterate, iteration count and trust-region radius. It converges, but not
/// to the same bits. `max_num_iterations` limits the whole run.
inline CeresResult solve(const ceres::Solver::Options& solver_options, ceres::Problem& problem,
                         TrainingOptions options) {
  MonitoredTrainingSession session(CeresStep{}, std::move(options));
  CeresResult result;
  while (!session.should_stop()) {
    ceres::Solver::Options options_with_callback = solver_options;
    CeresCallback callback(session, options_with_callback, problem);
    ceres::Solve(options_with_callback, &problem, &result.summary);
    callback.finish(result.summary);
  }
  result.outcome = session.close();
  return result;
}

}  // namespace runhook::inline RUNHOOK_ABI
