#include <Eigen/SparseCore>
#include <array>
#include <chrono>
#include <complex>
#include <cstddef>
#include <cstdint>
#include <cstdlib>
#include <deque>
#include <limits>
#include <list>
#include <map>
#include <memory>
#include <optional>
#include <queue>
#include <random>
#include <set>
#include <string>
#include <string_view>
#include <tuple>
#include <type_traits>
#include <unordered_map>
#include <unordered_set>
#include <utility>
#include <valarray>
#include <variant>
#include <vector>

#include "support/assertions.hpp"
#include "support/checkpoint_files.hpp"
#include "support/files.hpp"
#include "support/saver_fixture.hpp"
#include "support/step_functions.hpp"
#include "support/test_hooks.hpp"
#include "support/thread_ranks.hpp"
#include "support/training_fixture.hpp"

namespace container_test {

struct Point {
  float x = 0;
  std::array<std::int16_t, 3> tags{};
  Eigen::Matrix2d basis = Eigen::Matrix2d::Zero();

  friend bool operator==(const Point&, const Point&) = default;
  friend void track_state(rh::Variables& variables, Point& point) {
    variables.track("x", point.x);
    variables.track("tags", point.tags);
    variables.track("basis", point.basis);
  }
};

struct Tree {
  std::string label;
  std::vector<std::unique_ptr<Tree>> children;

  friend bool operator==(const Tree& a, const Tree& b) {
    return a.label == b.label &&
           std::ranges::equal(a.children, b.children, [](const auto& x, const auto& y) {
             return x && y ? *x == *y : x == y;
           });
  }
  friend void track_state(rh::Variables& variables, Tree& tree) {
    variables.track("label", tree.label);
    variables.track("children", tree.children);
  }
};

/// Gives values of nested types random contents and sizes.
struct RandomFiller {
  std::size_t draw_size() { return rng() % 4; }

  template <class T>
  void fill(T& value) {
    if constexpr (std::is_arithmetic_v<T>) {
      value = static_cast<T>(std::is_same_v<T, bool> ? rng() % 2 : rng() % 100);
    } else if constexpr (requires { value.count(); }) {
      value = T(rng());
    } else if constexpr (requires { value.imag(0); }) {
      value = {static_cast<float>(rng() % 9), static_cast<float>(rng() % 7)};
    } else if constexpr (requires { value.clear(); }) {
      value.clear();
      for (std::size_t count = draw_size(); count > 0; --count) insert_element(value);
    } else if constexpr (requires { value.has_value(); }) {
      rng() % 3 == 0 ? value.reset() : fill(value.emplace());
    } else {
      std::apply([&](auto&... elements) { (fill(elements), ...); }, value);
    }
  }

  template <class A, class B>
  void fill(std::variant<std::monostate, A, B>& value) {
    value = {};
    if (rng() % 3 > 0)
      rng() % 2 == 0 ? fill(value.template emplace<1>()) : fill(value.template emplace<2>());
  }

  void fill(Point& point) {
    fill(point.x);
    fill(point.tags);
    point.basis << 1, point.x, 3, 4;
  }

  void fill(Tree& tree, int depth = 0) {
    fill(tree.label);
    tree.children.clear();
    tree.children.resize(depth < 3 ? draw_size() : 0);
    for (auto& child : tree.children) {
      if (rng() % 4 > 0) fill(*(child = std::make_unique<Tree>()), depth + 1);
    }
  }

  template <class T>
  void insert_element(T& container) {
    if constexpr (requires { typename T::mapped_type; }) {
      std::pair<typename T::key_type, typename T::mapped_type> element;
      fill(element);
      container.insert(std::move(element));
    } else {
      typename T::value_type element{};
      fill(element);
      container.insert(container.end(), std::move(element));
    }
  }

  std::minstd_rand rng;
};

using NestedState =
    std::tuple<std::deque<Point>, std::vector<std::string>, std::list<std::vector<bool>>,
               std::map<std::string, std::deque<std::pair<int, std::complex<float>>>>,
               std::multimap<std::pair<int, char>, Point>,
               std::unordered_map<int, std::optional<std::vector<double>>>,
               std::array<std::set<std::chrono::milliseconds>, 2>,
               std::vector<std::variant<std::monostate, Point, std::vector<std::array<Point, 2>>>>,
               Tree>;

using ContainerTest = SaverFixture;

TEST_F(ContainerTest, NestedContainersRoundTrip) {
  // test_safetensors.py sets this, and opens each file.
  const char* output_directory = std::getenv("RUNHOOK_TEST_OUTPUT");
  if (output_directory != nullptr) root = output_directory;
  for (unsigned seed = 1; seed <= 40; ++seed) {
    NestedState saved, restored;
    rh::Variables saved_variables, restored_variables;
    for (auto [state, variables] :
         {std::pair(&saved, &saved_variables), {&restored, &restored_variables}}) {
      if (seed % 2 == 0) RandomFiller{std::minstd_rand(seed + 1000)}.fill(*state);
      variables->track("state", *state);
    }
    // The second restore replaces the contents of the first, as a rollback does.
    for (RandomFiller filler{std::minstd_rand(seed)}; const char* suffix : {"first", "second"}) {
      const std::string name = fmt::format("{}-{}", seed, suffix);
      filler.fill(saved);
      rh::Saver(saved_variables).save(root / name);
      rh::Saver(restored_variables).restore(root / name);
      ASSERT_TRUE(restored == saved) << "seed " << seed;
      ASSERT_TRUE(std::ranges::equal(std::get<5>(restored), std::get<5>(saved))) << "seed " << seed;
    }
  }
}

TEST_F(ContainerTest, HashTableKeepsItsOrderThroughLaterInsertions) {
  std::unordered_set<int> saved, restored;
  for (int i = 0; i < 500; ++i) saved.insert(i * i);
  std::erase_if(saved, [](int key) { return key % 3 > 0; });
  save_value(saved);
  restore_value(restored);
  for (int i = 0; i < 2000; ++i) {
    ASSERT_TRUE(std::ranges::equal(saved, restored)) << i;
    for (auto* table : {&saved, &restored}) table->insert(7 * i);
  }
}

TEST_F(ContainerTest, RefusesHashTableWhoseOrderWouldDiffer) {
  struct SeededHash {
    std::size_t operator()(int key) const { return static_cast<std::size_t>(key) / divisor; }
    std::size_t divisor = 1;
  };
  std::unordered_set<int, SeededHash> saved({1, 12, 2, 13, 3}, 0, {1}), restored(0, SeededHash{10});
  save_value(saved);
  EXPECT_THAT(get_error_message<rh::CheckpointError>([&] { restore_value(restored); }),
              HasSubstr("\"x\" cannot be restored: its elements would come back in another order"));
  EXPECT_THAT(restored, IsEmpty());
}

TEST_F(ContainerTest, MapValuesKeepTheirAddresses) {
  std::map<int, Point> saved{{1, {.x = 5}}, {2, {}}}, restored{{1, {}}, {3, {}}};
  const Point* address = &restored.at(1);
  save_value(saved);
  restore_value(restored);
  EXPECT_EQ(restored, saved);
  EXPECT_EQ(&restored.at(1), address);
}

TEST_F(ContainerTest, PriorityQueueKeepsItsHeap) {
  std::priority_queue<int> saved, restored;
  for (const int value : {3, 9, 4}) saved.push(value);
  save_value(saved);
  restore_value(restored);
  restored.pop();
  EXPECT_EQ(restored.top(), 4);
}

TEST_F(ContainerTest, SparseMatrixKeepsExplicitZerosAndMode) {
  Eigen::SparseMatrix<double, Eigen::RowMajor> saved(3, 4), restored;
  saved.insert(2, 1) = 5;
  saved.insert(0, 3) = 0;
  save_value(saved);
  restore_value(restored);
  EXPECT_EQ(restored.toDense(), saved.toDense());
  EXPECT_EQ(restored.nonZeros(), 2);
  EXPECT_FALSE(restored.isCompressed());
  Eigen::SparseMatrix<double, Eigen::RowMajor> transposed(4, 3);
  EXPECT_THROW(restore_value(transposed), rh::CheckpointError);
}

TEST_F(ContainerTest, SparseVectorRoundTrips) {
  Eigen::SparseVector<float> saved(9), restored(9);
  saved.insert(7) = 2;
  restored.insert(1) = 1;
  save_value(saved);
  restore_value(restored);
  EXPECT_EQ(restored.toDense(), saved.toDense());
}

TEST_F(ContainerTest, IncompatibleFileChangesNoContainer) {
  std::pair<std::vector<std::string>, int> saved{{"a", "b"}, 1};
  std::pair<std::vector<std::string>, Eigen::Vector2i> restored{{}, {0, 0}};
  save_value(saved);
  EXPECT_THROW(restore_value(restored), rh::CheckpointError);
  EXPECT_THAT(restored.first, IsEmpty());
}

TEST_F(ContainerTest, AbsentContainerIsMissingEvenIfEmpty) {
  int other = 0;
  rh::Variables variables;
  variables.track("other", other);
  rh::Saver(variables).save(file_path);
  std::deque<float> values;
  EXPECT_THAT(get_error_message<rh::CheckpointError>([&] { restore_value(values); }),
              HasSubstr("\"x\" is tracked, but is not in the file"));
}

TEST_F(ContainerTest, RefusesExcessiveNesting) {
  Tree tree;
  Tree* leaf = &tree;
  for (int depth = 0; depth < 40; ++depth)
    leaf = leaf->children.emplace_back(std::make_unique<Tree>()).get();
  EXPECT_THAT(get_error_message<rh::ConfigError>([&] { save_value(tree); }),
              HasSubstr("nested more than 64 deep"));
}

TEST_F(ContainerTest, SequenceUnderTwoNamesGrowsOnce) {
  std::vector<std::string> saved{"a", "b"}, restored;
  for (auto* names : {&saved, &restored}) {
    rh::Variables variables;
    variables.track("first", *names);
    variables.track("second", *names);
    names == &saved ? rh::Saver(variables).save(file_path)
                    : rh::Saver(variables).restore(file_path);
  }
  EXPECT_EQ(restored, saved);
}

int next_id = 0;

struct Numbered {
  int id = next_id++;

  friend void track_state(rh::Variables& variables, Numbered& element) {
    variables.track("id", element.id);
  }
};

TEST_F(ContainerTest, ConstructorsLeaveNoTraceInTrackedState) {
  std::vector<Numbered> elements, none;
  rh::Variables variables;
  variables.track("a_counter", next_id);
  variables.track("elements", elements);
  variables.track("none", none);
  next_id = 0;
  elements.resize(5);
  rh::Saver(variables).save(file_path);
  EXPECT_EQ(next_id, 5);
  elements.clear();
  rh::Saver(variables).restore(file_path);
  EXPECT_EQ(next_id, 5);
  EXPECT_EQ(elements.at(4).id, 4);
}

TEST_F(ContainerTest, SpanOfStructsIsHeldByValue) {
  std::array<Point, 3> saved{Point{1}, Point{2}, Point{3}}, restored{};
  save_value(std::span(saved).first(2));
  restore_value(std::span(restored).last(2));
  EXPECT_EQ(restored[2].x, 2);
}

TEST_F(ContainerTest, ValarrayIsOneTensor) {
  std::valarray<double> saved{1, 2}, restored;
  save_value(saved);
  restore_value(restored);
  EXPECT_EQ(restored.sum(), 3);
}

TEST_F(ContainerTest, HashTableKeepsLoadFactorThatHasYetToTakeEffect) {
  std::unordered_set<int> saved{1, 2, 3, 4, 5, 6, 7, 8, 9}, restored;
  saved.max_load_factor(0.25F);
  save_value(saved);
  restore_value(restored);
  for (auto* table : {&saved, &restored}) table->insert(100);
  EXPECT_TRUE(std::ranges::equal(saved, restored));
}

TEST_F(ContainerTest, WarmStartRemovesNoElement) {
  std::pair<std::map<int, float>, std::vector<std::string>> saved{{{1, 5}, {2, 6}}, {"a"}},
      tuned{{{1, 0}, {3, 7}, {4, 8}}, {"b", "c"}};
  save_value(saved);
  rh::Variables variables;
  variables.track("x", tuned, {.resizable = true});
  EXPECT_THAT(rh::warm_start(variables, {file_path}).missing, ElementsAre("x/1/1"));
  EXPECT_EQ(tuned.first, (std::map<int, float>{{1, 5}, {2, 6}, {3, 7}, {4, 8}}));
  EXPECT_THAT(tuned.second, ElementsAre("a", "c"));
}

using ColumnTest = SaverFixture;

TEST_F(ColumnTest, RestoreDoesNotTruncateColumn) {
  std::deque<float> saved(5), restored(3);
  save_value(saved);
  EXPECT_THROW(restore_value(restored), rh::CheckpointError);
}

TEST_F(ColumnTest, StructsAreOneTensorForEachField) {
  std::vector<Point> saved(20'000);
  for (std::size_t i = 0; i < saved.size(); ++i)
    saved[i] = {
        static_cast<float>(i), {1, 2, 3}, Eigen::Matrix2d{{1, 2}, {3, static_cast<double>(i)}}};
  save_value(saved);
  rh::CheckpointReader reader(file_path);
  ASSERT_EQ(reader.entries().size(), 3U);
  std::vector<double> basis(4 * saved.size());
  reader.read(*reader.find("x/basis"), {basis.data(), rh::DType::f64, {20'000, 2, 2}});
  EXPECT_THAT(std::vector(basis.end() - 4, basis.end()), ElementsAre(1, 2, 3, 19'999));
  std::deque<Point> restored;
  restore_value(restored);
  EXPECT_TRUE(std::ranges::equal(restored, saved));
}

// The file was written by release 0.1, and must never be regenerated.
TEST_F(ColumnTest, RestoresSequencesOfVersion1) {
  std::vector<Point> points(2), none;
  std::deque<float> numbers;
  std::vector<std::string> names;
  std::vector<std::vector<int>> ragged;
  Eigen::MatrixXd matrix(2, 3);  // It was an arma::mat, which has the same layout.
  rh::Variables variables;
  variables.track("points", points);
  variables.track("none", none);
  variables.track("numbers", numbers);
  variables.track("names", names);
  variables.track("ragged", ragged);
  variables.track("armadillo", matrix);
  rh::Saver(variables).restore(fs::path(RUNHOOK_TEST_DATA) / "version-1-sequences.safetensors");
  EXPECT_THAT(points, ElementsAre(Point{1, {1, 2, 3}, Eigen::Matrix2d{{1, 2}, {3, 4}}},
                                  Point{2, {4, 5, 6}}));
  EXPECT_THAT(numbers, ElementsAre(0.5F, 1.5F));
  EXPECT_THAT(names, ElementsAre("a", "bc"));
  EXPECT_THAT(ragged, ElementsAre(ElementsAre(1), ElementsAre(2, 3)));
  EXPECT_EQ(matrix, (Eigen::MatrixXd{{1, 2, 3}, {4, 5, 6}}));
}

struct OptionalBias {
  float weight = 0;
  float bias = 0;
  bool has_bias = false;

  friend void track_state(rh::Variables& variables, OptionalBias& layer) {
    variables.track("weight", layer.weight);
    if (layer.has_bias) variables.track("bias", layer.bias);
  }
};

TEST_F(ColumnTest, ElementsWithDifferentFieldsAreStoredSeparately) {
  std::vector<OptionalBias> saved{{1, 0, false}, {2, 3, true}},
      restored{{0, 0, false}, {0, 0, true}};
  save_value(saved);
  restore_value(restored);
  EXPECT_EQ(restored[1].bias, 3);
}

TEST_F(ColumnTest, HooksReadElementsAndColumns) {
  std::deque<Point> points{{.x = 1}, {.x = 2}};
  rh::Variables variables;
  variables.track("points", points);
  rh::Session session({.variables = variables});
  EXPECT_EQ(session.values().scalar("points/1/x"), 2);
  EXPECT_EQ(session.values().tensor("points/x").at({1}), 2);
  session.close();
}

TEST_F(ColumnTest, WarmStartAddressesElements) {
  std::vector<Point> saved{{.x = 1}, {.x = 2}, {.x = 3}};
  save_value(saved);
  const auto load_points = [&](std::size_t count, rh::WarmStart options) {
    std::vector<Point> points(count);
    rh::Variables variables;
    variables.track("x", points);
    options.from = file_path;
    rh::warm_start(variables, options);
    std::vector<float> values;
    values.reserve(points.size());
    for (const Point& point : points) values.push_back(point.x);
    return values;
  };
  EXPECT_THAT(load_points(2, {}), ElementsAre(1, 2));
  EXPECT_THAT(load_points(4, {}), ElementsAre(1, 2, 3, 0));
  EXPECT_THAT(load_points(3, {.prefix = "x/1/"}), ElementsAre(0, 2, 0));
  EXPECT_THAT(load_points(3, {.rename = {{"x/2/", "x/0/"}, {"x/", "unused/"}}}),
              ElementsAre(3, 0, 0));
}

TEST_F(ColumnTest, SingleNumbersMayBeInfiniteButNotNan) {
  std::deque<Point> points(3);
  points[1].x = std::numeric_limits<float>::infinity();
  rh::Variables variables;
  variables.track("points", points);
  train(do_nothing, {.variables = variables, .hooks = {stop_at(1)}});
  const auto make_nan = [&](rh::Step& /*step*/) {
    points[0].x = std::numeric_limits<float>::quiet_NaN();
  };
  EXPECT_THAT(get_error_message<rh::NonFiniteError>(
                  [&] { train(make_nan, {.variables = variables, .hooks = {stop_at(2)}}); }),
              HasSubstr("\"points/x\" is nan at [0]"));
}

/// Each step appends to a sequence that starts with `initial_size` elements.
class GrowthTest : public TrainingFixture {
 protected:
  template <class Sequence>
  std::size_t train_until(std::int64_t last_step, std::size_t initial_size,
                          const rh::TrackOptions& options = {}) {
    Sequence sequence(initial_size);
    rh::Variables variables;
    variables.track("sequence", sequence, options);
    train([&](rh::Step& /*step*/) { sequence.emplace_back(); },
          {.variables = variables, .hooks = {stop_at(last_step)}});
    return sequence.size();
  }

  template <class Sequence>
  void expect_growth_but_no_changed_model() {
    fs::remove_all(run_directory);
    train_until<Sequence>(2, 3);
    EXPECT_EQ(train_until<Sequence>(4, 3), 7U);
    EXPECT_THAT(get_error_message<rh::CheckpointError>([&] { train_until<Sequence>(5, 4); }),
                HasSubstr(".resizable = true"));
    EXPECT_EQ(train_until<Sequence>(4, 4, {.resizable = true}), 7U);
    EXPECT_EQ(train_until<Sequence>(4, 0), 7U);
  }
};

TEST_F(GrowthTest, ProgramWithSameInitialSizeResumes) {
  expect_growth_but_no_changed_model<std::vector<double>>();
  expect_growth_but_no_changed_model<std::deque<float>>();
  expect_growth_but_no_changed_model<std::vector<std::string>>();
  expect_growth_but_no_changed_model<std::vector<Point>>();
}

TEST_F(GrowthTest, ChangedShapeWithinContainerIsChangedModel) {
  const auto train_layers = [&](int width) {
    std::vector<Eigen::VectorXf> layers;
    rh::Variables variables;
    variables.track("layers", layers);
    layers.assign(2, Eigen::VectorXf::Zero(width));
    train(do_nothing, {.variables = variables, .hooks = {stop_at(1)}});
  };
  train_layers(3);
  EXPECT_THAT(get_error_message<rh::CheckpointError>([&] { train_layers(4); }),
              HasSubstr("\"layers/0\" is F32 [4] in the program"));
}

TEST_F(GrowthTest, RollbackShrinksContainer) {
  std::vector<std::string> names{"first"};
  rh::Variables variables;
  variables.track("names", names);
  const auto step_fn = [&](rh::Step& step) {
    names.push_back(std::to_string(step.global_step()));
    if (step.global_step() == 1 && step.recoveries() == 0) step.request_rollback();
  };
  train(step_fn, {.variables = variables, .hooks = {stop_at(2)}});
  EXPECT_THAT(names, ElementsAre("first", "0", "1"));
}

TEST_F(GrowthTest, MovedFromVectorIsNotSaved) {
  std::vector<double> weights(3), result;
  rh::Variables variables;
  variables.track("weights", weights);
  rh::MonitoredTrainingSession session(do_nothing, apply_defaults({}, variables));
  session.run();
  result.swap(weights);
  EXPECT_THAT(get_error_message<rh::ConfigError>([&] { session.close(); }),
              AllOf(HasSubstr("\"weights\""), HasSubstr("resizable")));
  EXPECT_THAT(list_checkpoint_steps(run_directory), ElementsAre(0));
}

struct NeedsArgument {
  explicit NeedsArgument(int initial_value) : value(initial_value) {}
  int value;

  friend void track_state(rh::Variables& variables, NeedsArgument& element) {
    variables.track("value", element.value);
  }
};

TEST_F(GrowthTest, ElementsThatRestoreCannotCreateAreNotSaved) {
  std::vector<NeedsArgument> elements{NeedsArgument(1)};
  rh::Variables variables;
  variables.track("elements", elements);
  rh::Saver(variables).save(root / "file");
  elements.emplace_back(2);
  EXPECT_THAT(get_error_message<rh::ConfigError>([&] { rh::Saver(variables).save(root / "file"); }),
              HasSubstr("default constructor"));
}

TEST_F(GrowthTest, NewElementsWithContentsThatRestoreCannotCreateAreNotSaved) {
  std::map<int, std::vector<NeedsArgument>> groups;
  rh::Variables variables;
  variables.track("groups", groups);
  groups[1].emplace_back(2);
  EXPECT_THAT(get_error_message<rh::ConfigError>([&] { rh::Saver(variables).save(root / "file"); }),
              HasSubstr("\"groups/values/0\""));
}

TEST_F(GrowthTest, DamagedCheckpointShrinksNothing) {
  const auto prune_until = [&](std::int64_t last_step) {
    std::vector<NeedsArgument> units(4, NeedsArgument(1));
    rh::Variables variables;
    variables.track("units", units);
    train([&](rh::Step& /*step*/) { units.pop_back(); },
          {.variables = variables, .hooks = {stop_at(last_step)}, .save_summaries = rh::never()});
    return units.size();
  };
  prune_until(1);
  flip_last_bit(get_checkpoint_path(1));
  EXPECT_EQ(prune_until(0), 4U);
}

TEST_F(GrowthTest, PerRankContainersHaveTheirOwnSizes) {
  for (const int last_step : {2, 4}) {
    const auto run_rank = [&](rh::Coordinator& coordinator) {
      std::deque<Point> buffer;
      rh::Variables variables;
      variables.track("buffer", buffer, {.per_rank = true});
      const auto rank = static_cast<std::size_t>(coordinator.rank());
      rh::MonitoredTrainingSession(
          [&](rh::Step& /*step*/) { buffer.resize(buffer.size() + rank); },
          {.checkpoint_dir = run_directory,
           .variables = variables,
           .hooks = {stop_at(last_step)},
           .coordinator = &coordinator,
           .log = [](rh::LogLevel /*level*/, std::string_view /*text*/) {}})
          .train();
      EXPECT_EQ(buffer.size(), rank * static_cast<std::size_t>(last_step));
    };
    EXPECT_THAT(run_on_ranks(3, run_rank), testing::Each(""));
  }
}

}  // namespace container_test
