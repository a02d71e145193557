#include <array>
#include <deque>
#include <random>
#include <runhook/adapters/reflection.hpp>
#include <set>
#include <string>

#include "support/assertions.hpp"
#include "support/saver_fixture.hpp"

namespace reflection_test {

// clang-format off
struct Counter {
  int step_count = 0;
};

struct Transition {
  std::array<float, 2> state{};
  bool is_done = false;
};

struct Agent : Counter {
  Eigen::MatrixXd weights;
  std::deque<Transition> buffer;
  std::mt19937 rng;
  const int capacity = 10;
  [[=rh::skip]] int* scratch = nullptr;
};
// clang-format on

using ReflectionTest = SaverFixture;

TEST_F(ReflectionTest, TracksMembersByName) {
  Agent agent;
  agent.step_count = 3;
  agent.weights.setIdentity(2, 2);
  agent.buffer = {{{1, 2}, false}, {{3, 4}, true}};
  agent.rng();
  save_value(agent);
  const rh::CheckpointReader reader(file_path);
  std::set<std::string> names;
  for (const rh::TensorEntry& entry : reader.entries()) names.insert(entry.name);
  EXPECT_THAT(names, ElementsAre("x/buffer/is_done", "x/buffer/state", "x/rng", "x/step_count",
                                 "x/weights"));

  Agent restored;
  restore_value(restored);
  EXPECT_EQ(restored.step_count, 3);
  EXPECT_EQ(restored.weights, agent.weights);
  EXPECT_THAT(restored.buffer.at(1).state, ElementsAre(3, 4));
  EXPECT_EQ(restored.rng, agent.rng);
}

struct ExplicitState {
  int kept = 0;
  int omitted = 0;

  friend void track_state(rh::Variables& variables, ExplicitState& state) {
    variables.track("kept", state.kept);
  }
};

TEST_F(ReflectionTest, TrackStateTakesPrecedence) {
  ExplicitState state;
  save_value(state);
  EXPECT_EQ(rh::CheckpointReader(file_path).entries().size(), 1U);
}

struct DerivedState : ExplicitState {
  int momentum = 0;
};

struct History : std::deque<float> {
  float sum = 0;
};

TEST_F(ReflectionTest, MembersOfDerivedStructsAreTracked) {
  std::pair<DerivedState, History> saved, restored;
  saved.first.kept = 1;
  saved.first.momentum = 2;
  saved.second.push_back(3);
  saved.second.sum = 4;
  save_value(saved);
  restore_value(restored);
  EXPECT_EQ(restored.first.kept + restored.first.momentum, 3);
  EXPECT_EQ(restored.second.at(0) + restored.second.sum, 7);
}

}  // namespace reflection_test
