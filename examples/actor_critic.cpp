// An off-policy actor-critic agent that learns to balance a pole. Its replay buffer, optimisers,
// environment and unfinished episode are all tracked, so it resumes in mid-episode.
// Usage: actor_critic [DIR] [LAST_STEP], or actor_critic --check
#include <Eigen/Core>
#include <algorithm>
#include <cmath>
#include <cstdint>
#include <deque>
#include <optional>
#include <random>
#include <runhook/runhook.hpp>
#include <string>
#include <string_view>

namespace rh = runhook;

namespace {

using State = Eigen::Vector4d;  // The cart's position and speed, and the pole's angle and speed.

struct Transition {
  State state = State::Zero();
  State next_state = State::Zero();
  double action_probability = 0;
  bool pushes_right = false;
  bool has_fallen = false;

  friend void track_state(rh::Variables& variables, Transition& transition) {
    variables.track("state", transition.state);
    variables.track("next_state", transition.next_state);
    variables.track("action_probability", transition.action_probability);
    variables.track("pushes_right", transition.pushes_right);
    variables.track("has_fallen", transition.has_fallen);
  }
};

struct Episode {
  State state = State::Zero();
  int length = 0;

  void push_cart(bool pushes_right) {
    const double force =
        (pushes_right ? 10 : -10) + 0.05 * state[3] * state[3] * std::sin(state[2]);
    const double cosine = std::cos(state[2]);
    const double angular =
        (9.8 * std::sin(state[2]) - cosine * force / 1.1) / (2.0 / 3 - cosine * cosine / 22);
    state += 0.02 * State(state[1], (force - 0.05 * angular * cosine) / 1.1, state[3], angular);
    ++length;
  }

  bool has_fallen() const { return std::abs(state[0]) > 2.4 || std::abs(state[2]) > 0.21; }

  friend void track_state(rh::Variables& variables, Episode& episode) {
    variables.track("state", episode.state);
    variables.track("length", episode.length);
  }
};

/// A parameter vector with its Adam moments, which are allocated at the first update.
struct Learner {
  Eigen::ArrayXd weights;
  Eigen::ArrayXd mean{};
  Eigen::ArrayXd variance{};
  int update_count = 0;

  double predict(const Eigen::ArrayXd& features) const { return (weights * features).sum(); }

  void ascend(const Eigen::ArrayXd& gradient, double rate) {
    if (update_count++ == 0) mean = variance = Eigen::ArrayXd::Zero(weights.size());
    mean += 0.1 * (gradient - mean);
    variance += 0.001 * (gradient.square() - variance);
    weights += rate * mean / (1 - std::pow(0.9, update_count)) /
               ((variance / (1 - std::pow(0.999, update_count))).sqrt() + 1e-8);
  }

  friend void track_state(rh::Variables& variables, Learner& learner) {
    variables.track("weights", learner.weights);
    variables.track("mean", learner.mean);
    variables.track("variance", learner.variance);
    variables.track("update_count", learner.update_count);
  }
};

Eigen::ArrayXd scale_state(const State& state) {
  return state.array() / Eigen::Array4d(2.4, 2, 0.21, 2);
}

/// Every product of two scaled coordinates, and a constant.
Eigen::ArrayXd compute_critic_features(const State& state) {
  Eigen::VectorXd extended(5);
  extended << scale_state(state), 1;
  return (extended * extended.transpose()).reshaped();
}

class Agent {
 public:
  void operator()(rh::Step& step) {
    interact(step);
    if (replay_buffer_.size() >= batch_size) learn(step);
  }

  rh::TrainingOptions make_options(std::int64_t last_step) {
    rh::Variables variables;
    variables.track("actor", actor_);
    variables.track("critic", critic_);
    variables.track("replay_buffer", replay_buffer_);
    variables.track("episode", episode_);
    variables.track("rng", rng_);
    return {
        .variables = variables,
        .hooks = {rh::StopAtStepHook({.last_step = last_step}), rh::StopOnSignalHook(),
                  rh::NanTensorHook("critic_loss"),
                  rh::LoggingTensorHook({"episode_length", "critic_loss"}, rh::every_steps(2000)),
                  rh::CsvLogHook("episode_length", rh::every_steps(500))},
        .save_checkpoint = rh::every_steps(500)};
  }

 private:
  static constexpr std::size_t batch_size = 8;
  static constexpr std::size_t buffer_capacity = 2000;
  static constexpr int max_episode_length = 200;

  double get_probability(const State& state, bool pushes_right) const {
    return 1 / (1 + std::exp((pushes_right ? -1 : 1) * actor_.predict(scale_state(state))));
  }

  void interact(rh::Step& step) {
    std::uniform_real_distribution<double> uniform(-0.05, 0.05);
    if (!episode_) episode_ = Episode{State::NullaryExpr([&] { return uniform(rng_); })};
    const State state = episode_->state;
    const bool pushes_right = std::bernoulli_distribution(get_probability(state, true))(rng_);
    episode_->push_cart(pushes_right);
    replay_buffer_.push_back({state, episode_->state, get_probability(state, pushes_right),
                              pushes_right, episode_->has_fallen()});
    if (replay_buffer_.size() > buffer_capacity) replay_buffer_.pop_front();
    if (!episode_->has_fallen() && episode_->length < max_episode_length) return;
    step.accumulate("episode_length", episode_->length);
    episode_.reset();
  }

  void learn(rh::Step& step) {
    Eigen::ArrayXd actor_gradient = Eigen::ArrayXd::Zero(actor_.weights.size());
    Eigen::ArrayXd critic_gradient = Eigen::ArrayXd::Zero(critic_.weights.size());
    std::uniform_int_distribution<std::size_t> random_index(0, replay_buffer_.size() - 1);
    for (std::size_t i = 0; i < batch_size; ++i) {
      const Transition& sample = replay_buffer_[random_index(rng_)];
      const Eigen::ArrayXd features = compute_critic_features(sample.state);
      const double target =
          sample.has_fallen ? -1
                            : 0.97 * critic_.predict(compute_critic_features(sample.next_state));
      const double error = target - critic_.predict(features);
      const double probability = get_probability(sample.state, sample.pushes_right);
      const double weight = std::min(probability / sample.action_probability, 2.0);
      critic_gradient += weight * error * features;
      actor_gradient += weight * error * (sample.pushes_right ? 1 : -1) * (1 - probability) *
                        scale_state(sample.state);
      step.accumulate("critic_loss", error * error, weight);
    }
    actor_.ascend(actor_gradient, 0.01);
    critic_.ascend(critic_gradient, 0.003);
  }

  Learner actor_{Eigen::ArrayXd::Zero(4)};
  Learner critic_{Eigen::ArrayXd::Zero(25)};
  std::deque<Transition> replay_buffer_;
  std::optional<Episode> episode_;
  std::mt19937_64 rng_{1};
};

}  // namespace

int main(int argc, char** argv) {
  if (argc > 1 && std::string_view(argv[1]) == "--check") {
    const auto build = [](rh::ResumeTrial& trial) {
      Agent agent;
      trial.train(agent, agent.make_options(100));
    };
    const rh::ResumeReport report = rh::check_resume(build, {.steps = 100});
    fmt::print("{}\n", report.message);
    return report ? 0 : 1;
  }
  Agent agent;
  rh::TrainingOptions options = agent.make_options(argc > 2 ? std::stoll(argv[2]) : 20'000);
  options.checkpoint_dir = argc > 1 ? argv[1] : "runs/actor_critic";
  return rh::MonitoredTrainingSession(agent, std::move(options)).train().exit_code();
}
