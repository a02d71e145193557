#include <Eigen/Core>
#include <cstdint>
#include <map>
#include <string>

#include "support/assertions.hpp"
#include "support/files.hpp"
#include "support/saver_fixture.hpp"
#include "support/test_hooks.hpp"

namespace group_test {

using GroupTest = SaverFixture;

TEST_F(GroupTest, MemberChangeDuringSavePreservesPreviousFile) {
  int call_count = 0;
  save_value(call_count);
  const DirectoryTree original_tree = read_directory_tree(root);
  rh::Variables variables;
  variables.track_group(
      "group", [&](rh::GroupWriter& writer) { writer.write(std::to_string(++call_count), 1); },
      [](rh::GroupReader&) {});
  EXPECT_THROW(rh::Saver(variables).save(file_path), rh::ConfigError);
  EXPECT_EQ(read_directory_tree(root), original_tree);
}

TEST_F(GroupTest, RestoresLazyStateBeforeFirstResumedStep) {
  const auto train_to = [&](std::int64_t last_step) {
    std::map<std::string, Eigen::VectorXf> moments;
    double rate = 1;
    rh::Variables variables;
    variables.track("rate", rate);
    const auto save_moments = [&](rh::GroupWriter& writer) {
      for (const auto& [name, moment] : moments) writer.write(name, moment);
    };
    const auto load_moments = [&](rh::GroupReader& reader) {
      moments.clear();
      for (const std::string& name : reader.names()) reader.read(name, moments[name]);
    };
    variables.track_group("adam", save_moments, load_moments);
    const auto step_fn = [&](rh::Step& step) {
      if (step.global_step() == 1) rate = 0.5;
      moments.try_emplace("m", Eigen::VectorXf::Zero(3)).first->second.array() +=
          static_cast<float>(rate);
    };
    train(step_fn, {.variables = variables, .hooks = {stop_at(last_step)}});
    return moments["m"][2];
  };
  train_to(2);
  EXPECT_EQ(train_to(4), 2.5F);
}

}  // namespace group_test
