#include <Eigen/Core>
#include <cmath>
#include <cstdint>
#include <runhook/adapters/ceres.hpp>
#include <utility>

#include "support/assertions.hpp"
#include "support/test_hooks.hpp"
#include "support/training_fixture.hpp"

namespace ceres_test {

struct RosenbrockResidual {
  template <class T>
  bool operator()(const T* x, T* residuals) const {
    residuals[0] = 1.0 - x[0];
    residuals[1] = 10.0 * (x[1] - x[0] * x[0]);
    return *evaluation_succeeds;
  }
  const bool* evaluation_succeeds;
};

class CeresTest : public TrainingFixture {
 protected:
  rh::CeresResult solve_problem(rh::HookList hooks) {
    ceres::Problem problem;
    problem.AddResidualBlock(new ceres::AutoDiffCostFunction<RosenbrockResidual, 2, 2>(
                                 new RosenbrockResidual{&evaluation_succeeds}),
                             nullptr, parameters.data());
    solver_options.logging_type = ceres::SILENT;
    return rh::solve(
        solver_options, problem,
        apply_defaults(
            {.hooks = std::move(hooks), .save_checkpoint = rh::every_steps(2), .max_to_keep = 0},
            make_variables(parameters)));
  }

  static rh::Variables make_variables(Eigen::Vector2d& point) {
    rh::Variables variables;
    variables.track("x", point);
    return variables;
  }

  Eigen::Vector2d load_parameters(std::int64_t step) const {
    Eigen::Vector2d point;
    rh::Saver(make_variables(point)).restore(get_checkpoint_path(step));
    return point;
  }

  Eigen::Vector2d parameters{-1.2, 1};
  bool evaluation_succeeds = true;
  ceres::Solver::Options solver_options;
};

TEST_F(CeresTest, RollbackRestartsSolverFromCheckpoint) {
  const auto abort_once = [](rh::SessionRunContext& context) {
    if (context.recoveries() == 0) throw rh::AbortedError();
    context.request_stop();
  };
  const rh::CeresResult result = solve_problem({rh::on_after_run(rh::every_steps(7), abort_once)});
  const Eigen::Vector2d start = load_parameters(6);
  EXPECT_NEAR(result.summary.initial_cost,
              (std::pow(1 - start[0], 2) + 100 * std::pow(start[1] - start[0] * start[0], 2)) / 2,
              1e-9);
}

TEST_F(CeresTest, PropagatesHookException) {
  EXPECT_THROW(solve_problem({crash_at(3)}), SimulatedCrash);
}

TEST_F(CeresTest, SolverFailureGivesFailureExitCode) {
  evaluation_succeeds = false;
  EXPECT_EQ(solve_problem({}).outcome.exit_code(), 1);
}

TEST_F(CeresTest, ResumeContinuesIterationCount) {
  solver_options.max_num_iterations = 8;
  solve_problem({stop_at(5)});
  EXPECT_EQ(solve_problem({}).outcome, (rh::Outcome{rh::StopReason::finished, 8}));
  EXPECT_EQ(solve_problem({}).outcome, (rh::Outcome{rh::StopReason::finished, 8}));
}

TEST_F(CeresTest, ResumeContinuesTrustRegion) {
  const double radius = solve_problem({stop_at(5)}).summary.iterations.back().trust_region_radius;
  ASSERT_NE(radius, solver_options.initial_trust_region_radius);
  EXPECT_EQ(solve_problem({}).summary.iterations.front().trust_region_radius, radius);
}

/// The distance between two poses, with a scale that only an evaluation callback sets.
struct OdometryResidual {
  template <class T>
  bool operator()(const T* a, const T* b, T* residuals) const {
    residuals[0] = (b[0] - a[0] - 1.0) * *scale;
    residuals[1] = b[1] * b[1] * b[1] - a[1] - 0.5;
    return true;
  }
  const double* scale;
};

/// A chain of 20 poses, of which the first is constant, one is bounded and one has a manifold.
struct PoseChain : ceres::EvaluationCallback {
  PoseChain() : problem(make_options()) {
    poses.setOnes();
    for (int i = 0; i + 1 < poses.cols(); ++i) {
      problem.AddResidualBlock(
          new ceres::AutoDiffCostFunction<OdometryResidual, 2, 2, 2>(new OdometryResidual{&scale}),
          new ceres::HuberLoss(0.5), poses.col(i).data(), poses.col(i + 1).data());
    }
    problem.SetParameterBlockConstant(poses.col(0).data());
    problem.SetParameterUpperBound(poses.col(19).data(), 0, 15);
    problem.SetManifold(poses.col(7).data(), new ceres::SubsetManifold(2, {1}));
  }

  ceres::Problem::Options make_options() {
    ceres::Problem::Options options;
    options.evaluation_callback = this;
    return options;
  }

  void PrepareForEvaluation(bool /*evaluate_jacobians*/, bool /*new_evaluation_point*/) override {
    scale = 2;
  }

  Eigen::Matrix<double, 2, 20> poses;
  double scale = 0;
  ceres::Problem problem;
};

TEST_F(CeresTest, HookCanEvaluateProblemWithoutChangingSolution) {
  solver_options.logging_type = ceres::SILENT;
  PoseChain expected;
  ceres::Solver::Summary expected_summary;
  ceres::Solve(solver_options, &expected.problem, &expected_summary);
  ASSERT_GT(expected_summary.iterations.size(), 3U);

  PoseChain chain;
  ceres::Problem::EvaluateOptions evaluate_options;
  chain.problem.GetResidualBlocks(&evaluate_options.residual_blocks);
  double cost = 0;
  const auto evaluate = [&] {
    std::vector<double> gradient;
    chain.problem.Evaluate(evaluate_options, &cost, nullptr, &gradient, nullptr);
    chain.scale = 0;
    return rh::Metrics{{"full_cost", cost}};
  };
  rh::Variables variables;
  variables.track("poses", chain.poses);
  rh::solve(
      solver_options, chain.problem,
      apply_defaults({.hooks = {rh::EvaluationHook(rh::every_steps(1), evaluate)}}, variables));
  EXPECT_EQ(chain.poses, expected.poses);
  EXPECT_DOUBLE_EQ(cost, expected_summary.final_cost);
}

class CeresMinimizerTest : public Parameterized<CeresTest, ceres::MinimizerType> {
 protected:
  CeresMinimizerTest() { solver_options.minimizer_type = GetParam(); }
};

TEST_P(CeresMinimizerTest, StopRequestTerminatesSolver) {
  EXPECT_EQ(solve_problem({stop_at(5)}).summary.termination_type, ceres::USER_SUCCESS);
}

TEST_P(CeresMinimizerTest, SavesLastIterateOnStop) {
  solve_problem({stop_at(5)});
  EXPECT_EQ(load_parameters(5), parameters);
  EXPECT_NE(load_parameters(5), load_parameters(0));
}

TEST_P(CeresMinimizerTest, ResumesToConvergence) {
  solve_problem({stop_at(5)});
  const rh::CeresResult result = solve_problem({});
  EXPECT_EQ(result.summary.termination_type, ceres::CONVERGENCE);
  EXPECT_EQ(load_parameters(result.outcome.global_step), parameters);
  EXPECT_NEAR(parameters[0], 1, 1e-3);
}

INSTANTIATE_TEST_SUITE_P(, CeresMinimizerTest,
                         testing::Values(ceres::TRUST_REGION, ceres::LINE_SEARCH),
                         [](const auto& param_info) {
                           return ceres::MinimizerTypeToString(param_info.param);
                         });

}  // namespace ceres_test
