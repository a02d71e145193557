#include <array>
#include <cstdint>
#include <random>
#include <typeinfo>

#include "support/assertions.hpp"
#include "support/saver_fixture.hpp"

namespace text_variable_test {

class RandomStateTest : public SaverFixture {
 protected:
  /// After a few draws, a restore into a copy of the initial state gives the same later draws.
  template <class T>
  void expect_exact_restore(const T& initial) {
    SCOPED_TRACE(typeid(T).name());
    std::mt19937_64 rng(3);
    const auto draw = [](T& state, std::mt19937_64& engine) {
      if constexpr (requires { state(); }) {
        return state();
      } else {
        return state(engine);
      }
    };
    T saved = initial, restored = initial;
    for (int i = 0; i < 7; ++i) draw(saved, rng);
    save_value(saved);
    restore_value(restored);
    std::mt19937_64 restored_rng = rng;
    for (int i = 0; i < 700; ++i) ASSERT_EQ(draw(restored, restored_rng), draw(saved, rng));
  }

  void expect_exact_restores(const auto&... states) { (expect_exact_restore(states), ...); }

  const std::array<double, 3> edges{0, 1, 10};
  const std::array<double, 3> weights{1, 1, 0.3};
  const std::piecewise_constant_distribution<> piecewise{edges.begin(), edges.end(),
                                                         weights.begin()};
};

TEST_F(RandomStateTest, EveryEngineIsExact) {
  expect_exact_restores(std::minstd_rand0(1), std::minstd_rand(2), std::mt19937(3),
                        std::mt19937_64(4), std::ranlux24_base(5), std::ranlux48_base(6),
                        std::ranlux24(7), std::ranlux48(8), std::knuth_b(9),
                        std::independent_bits_engine<std::minstd_rand, 40, std::uint64_t>(10));
}

TEST_F(RandomStateTest, EveryDistributionIsExact) {
  expect_exact_restores(
      std::uniform_int_distribution(1, 9), std::uniform_real_distribution(0.1, 0.7),
      std::bernoulli_distribution(0.3), std::binomial_distribution(100, 0.3),
      std::negative_binomial_distribution(3, 0.3), std::geometric_distribution(0.3),
      std::poisson_distribution(33.3), std::exponential_distribution(0.3),
      std::gamma_distribution(0.3, 0.7), std::weibull_distribution(0.3, 0.7),
      std::extreme_value_distribution(0.3, 0.7), std::normal_distribution(0.3F, 0.7F),
      std::lognormal_distribution(0.3, 0.7), std::chi_squared_distribution(3.3),
      std::cauchy_distribution(0.3, 0.7), std::fisher_f_distribution(3.3, 4.7),
      std::discrete_distribution(weights.begin(), weights.end()), piecewise,
      std::piecewise_linear_distribution(edges.begin(), edges.end(), weights.begin()));
#if !defined(_LIBCPP_VERSION)  // There, tracking it does not compile.
  expect_exact_restore(std::student_t_distribution(3.3));
#endif
}

TEST_F(RandomStateTest, RefusesRestoreThatWouldBeInexact) {
  auto saved = piecewise;
  std::piecewise_constant_distribution<> restored;
  save_value(saved);
  EXPECT_THAT(get_error_message<rh::CheckpointError>([&] { restore_value(restored); }),
              HasSubstr("exactly"));
}

TEST_F(RandomStateTest, RefusesToSaveWhatCannotBeRestored) {
  std::vector<std::piecewise_constant_distribution<>> distributions(1);
  rh::Variables variables;
  variables.track("x", distributions);
  rh::Saver(variables).save(file_path);
  distributions[0] = piecewise;
  EXPECT_THAT(get_error_message<rh::ConfigError>([&] { rh::Saver(variables).save(file_path); }),
              HasSubstr("after_restore"));
}

}  // namespace text_variable_test
