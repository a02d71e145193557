#include <map>
#include <memory>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "support/assertions.hpp"
#include "support/saver_fixture.hpp"

namespace variables_test {

class VariablesTest : public SaverFixture {
 protected:
  void track_empty_group(const std::string& name) {
    variables.track_group(name, [](rh::GroupWriter&) {}, [](rh::GroupReader&) {});
  }

  int number = 3;
  rh::Variables variables;
};

TEST_F(VariablesTest, PreservesSpecialCharactersInNames) {
  const std::vector<std::string> names{"\"},\"x\":{",           "../../etc", "line\nbreak\\",
                                       std::string("nul\0", 4), "重み",      "a/__metadata__"};
  for (const std::string& name : names) variables.track(name, number);
  rh::Saver(variables).save(file_path);
  for (const std::string& name : names)
    EXPECT_NE(rh::CheckpointReader(file_path).find(name), nullptr) << name;
}

TEST_F(VariablesTest, RejectsEmptyName) {
  EXPECT_THROW(variables.track("", number), rh::ConfigError);
}

TEST_F(VariablesTest, RejectsReservedNames) {
  for (const char* name : {"__metadata__", "__runhook__/x"})
    EXPECT_THROW(variables.track(name, number), rh::ConfigError) << name;
}

TEST_F(VariablesTest, RejectsInvalidUtf8InName) {
  for (const char* name : {"\xFF", "\xED\xA0\x80", "\xC0\x80"})
    EXPECT_THROW(variables.track(name, number), rh::ConfigError) << name;
}

TEST_F(VariablesTest, RejectsDuplicateName) {
  variables.track("重み", number);
  EXPECT_THROW(variables.track("重み", number), rh::ConfigError);
}

TEST_F(VariablesTest, RejectsNameUnderGroupPrefix) {
  track_empty_group("group");
  EXPECT_THROW(variables.track("group/x", number), rh::ConfigError);
}

TEST_F(VariablesTest, RejectsGroupThatPrefixesTrackedName) {
  variables.track("a/__metadata__", number);
  EXPECT_THROW(track_empty_group("a"), rh::ConfigError);
}

TEST_F(VariablesTest, RejectsTrackingWhileSessionIsOpen) {
  rh::Variables nested_variables = model.get_variables();
  variables.track("model", nested_variables);
  rh::MonitoredSession session(model, {.variables = variables});
  EXPECT_THROW(variables.track("late", number), rh::ConfigError);
  EXPECT_THROW(nested_variables.track("late", number), rh::ConfigError);
  session.close();
  EXPECT_NO_THROW(variables.track("late", number));
}

TEST_F(VariablesTest, RejectsViewOfNullPointer) {
  std::vector<float> unallocated;
  for (const std::span<float> span : {std::span(unallocated), std::span(unallocated.data(), 4)})
    EXPECT_THAT(get_error_message<rh::ConfigError>([&] { variables.track("x", std::span(span)); }),
                HasSubstr("track_buffer"));
}

TEST_F(VariablesTest, BufferIsAllocatedAndFreedByRestore) {
  std::unique_ptr<float[]> memory;
  variables.track_buffer(
      "moments", [&] { return std::span(memory.get(), 2); },
      [&](std::size_t count) { memory.reset(count > 0 ? new float[count] : nullptr); });
  const rh::Saver saver(variables);
  saver.save(root / "unallocated");
  memory = std::make_unique<float[]>(2);
  memory[0] = 1;
  memory[1] = 2;
  saver.save(root / "allocated");
  saver.restore(root / "unallocated");
  EXPECT_EQ(memory, nullptr);
  saver.restore(root / "allocated");
  EXPECT_EQ(memory[1], 2);
}

TEST_F(VariablesTest, OptionalVariableKeepsItsValueIfAbsent) {
  train({.hooks = {stop_at(2)}});
  std::map<int, int> table;
  variables = model.get_variables();
  variables.track("number", number, {.optional = true});
  variables.track("table", table, {.optional = true});
  const auto step_fn = [&](rh::Step& step) {
    table[++number] = 1;
    table[100 + step.recoveries()] = 1;
    if (step.recoveries() == 0) step.request_rollback();
  };
  rh::MonitoredTrainingSession(step_fn, apply_defaults({.hooks = {stop_at(3)}}, variables)).train();
  EXPECT_EQ(number, 4);
  EXPECT_EQ(table, (std::map<int, int>{{4, 1}, {101, 1}}));
  EXPECT_THAT(log.info_lines,
              Contains(HasSubstr(R"(lacks the optional "number", "table")")).Times(1));
}

struct CachedSquare {
  int value = 0;
  const CachedSquare* self = nullptr;
  int square = 0;

  friend void track_state(rh::Variables& members, CachedSquare& element) {
    members.track("value", element.value);
    members.after_restore(
        [&element] { element = {element.value, &element, element.value * element.value}; });
  }
};

TEST_F(VariablesTest, CallbacksFollowRestoreAtFinalAddresses) {
  std::vector<CachedSquare> saved{{2}, {3}}, restored;
  save_value(saved);
  variables.track("x", restored);
  variables.after_restore([&] { number = restored.at(0).square + restored.at(1).square; });
  rh::Saver(variables).restore(file_path);
  EXPECT_EQ(number, 13);
  EXPECT_EQ(restored[1].self, &restored[1]);
}

struct Grid {
  std::vector<float> cells;
  std::int64_t rows = 0, columns = 0;
};

}  // namespace variables_test

template <>
struct rh::TensorAdapter<variables_test::Grid> {
  static MutableTensorView get_view(variables_test::Grid& grid) {
    return {grid.cells.data(), DType::f32, {grid.rows, grid.columns}};
  }
  static void resize(variables_test::Grid& grid, const Shape& shape) {
    grid = {std::vector<float>(static_cast<std::size_t>(shape.element_count())), shape[0],
            shape[1]};
  }
};

namespace variables_test {

TEST_F(VariablesTest, OneAdapterServesTrackingAndReporting) {
  Grid saved{{1, 2}, 1, 2}, restored;
  save_value(saved);
  restore_value(restored);
  summaries.histogram("grid", std::as_const(restored), 1);
  EXPECT_EQ(restored.columns, 2);
  EXPECT_THAT(summaries.points.at(0).values, ElementsAre(1, 2));
}

struct CountedElement {
  double value = 0;
  int visit_count = 0;

  friend void track_state(rh::Variables& variables, CountedElement& element) {
    ++element.visit_count;
    variables.track("value", element.value);
  }
};

TEST(VariablesLookupTest, VisitsOnlyRequestedListElement) {
  std::vector<CountedElement> elements(100);
  elements[42].value = 7;
  rh::Variables variables;
  variables.track("list", elements);
  const auto read_element = [](rh::SessionRunContext& context) {
    EXPECT_EQ(context.values().scalar("list/42/value"), 7);
    for (const char* name : {"list/100/value", "list/-1/value", "list/042/value", "list/x"})
      EXPECT_FALSE(context.values().contains(name)) << name;
  };
  rh::Session session(
      {.variables = variables, .hooks = {rh::on_after_run(rh::every_steps(1), read_element)}});
  const int visit_count = elements[1].visit_count;
  session.begin_step();
  session.end_step();
  EXPECT_EQ(elements[1].visit_count, visit_count);
  session.close();
}

}  // namespace variables_test
