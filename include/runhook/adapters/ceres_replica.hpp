#pragma once

#include <ceres/ceres.h>

#include <utility>
#include <vector>

#include "runhook/core/config.hpp"

namespace runhook::inline RUNHOOK_ABI::detail {

/// Keeps the solver and the user's code on two problems with the same parameters and cost
/// functions. `Problem::Evaluate` renumbers its parameter blocks, which would corrupt a running
/// solver's memory.
class CeresReplica final : private ceres::EvaluationCallback {
 public:
  /// Makes `options` refer to the replica. `problem` stays the original until `show_replica`.
  CeresReplica(ceres::Problem& problem, ceres::Solver::Options& options)
      : problem_(&problem), other_(make_options(options)) {
    std::vector<ceres::ResidualBlockId> residual_ids;
    problem.GetResidualBlocks(&residual_ids);
    if (!residual_ids.empty()) first_residual_id_ = residual_ids.front();
    const auto subset = std::exchange(options.residual_blocks_for_subset_preconditioner, {});
    std::vector<double*> blocks;
    for (ceres::ResidualBlockId id : residual_ids) {
      problem.GetParameterBlocksForResidualBlock(id, &blocks);
      if (id == first_residual_id_) null_jacobians_.resize(blocks.size());
      ceres::ResidualBlockId copy = other_.AddResidualBlock(
          const_cast<ceres::CostFunction*>(problem.GetCostFunctionForResidualBlock(id)),
          const_cast<ceres::LossFunction*>(problem.GetLossFunctionForResidualBlock(id)), blocks);
      if (subset.contains(id)) options.residual_blocks_for_subset_preconditioner.insert(copy);
    }
    problem.GetParameterBlocks(&blocks);
    for (double* block : blocks) copy_parameter_block(block);
  }
  CeresReplica(const CeresReplica&) = delete;
  CeresReplica& operator=(const CeresReplica&) = delete;
  ~CeresReplica() override { show_original(); }

  /// These choose which of the two the user's `Problem` object holds.
  void show_replica() { show_problem(true); }
  void show_original() { show_problem(false); }

 private:
  ceres::Problem::Options make_options(const ceres::Solver::Options& solver_options) {
    ceres::Problem::Options options;
    options.cost_function_ownership = options.loss_function_ownership = options.manifold_ownership =
        ceres::DO_NOT_TAKE_OWNERSHIP;
    options.disable_all_safety_checks = true;
    // Ceres allows no evaluation callback with inner iterations, so the original then has none.
    if (!solver_options.use_inner_iterations) options.evaluation_callback = this;
    return options;
  }

  void copy_parameter_block(double* block) {
    const int size = problem_->ParameterBlockSize(block);
    other_.AddParameterBlock(block, size,
                             const_cast<ceres::Manifold*>(problem_->GetManifold(block)));
    if (problem_->IsParameterBlockConstant(block)) other_.SetParameterBlockConstant(block);
    for (int i = 0; i < size; ++i) {
      other_.SetParameterLowerBound(block, i, problem_->GetParameterLowerBound(block, i));
      other_.SetParameterUpperBound(block, i, problem_->GetParameterUpperBound(block, i));
    }
  }

  /// A problem does not expose its evaluation callback, but evaluating one residual calls it.
  void PrepareForEvaluation(bool evaluate_jacobians, bool new_evaluation_point) override {
    if (first_residual_id_ == nullptr) return;
    const auto evaluate = new_evaluation_point
                              ? &ceres::Problem::EvaluateResidualBlock
                              : &ceres::Problem::EvaluateResidualBlockAssumingParametersUnchanged;
    (other_.*evaluate)(first_residual_id_, false, nullptr, nullptr,
                       evaluate_jacobians ? null_jacobians_.data() : nullptr);
  }

  void show_problem(bool is_replica) {
    if (std::exchange(shows_replica_, is_replica) != is_replica) std::swap(*problem_, other_);
  }

  ceres::Problem* problem_;
  ceres::Problem other_;
  bool shows_replica_ = false;
  ceres::ResidualBlockId first_residual_id_ = nullptr;
  std::vector<double*> null_jacobians_;
};

}  // namespace runhook::inline RUNHOOK_ABI::detail
