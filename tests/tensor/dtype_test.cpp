#include <Eigen/Core>
#include <runhook/tensor/dtype.hpp>
#include <vector>

#include "support/assertions.hpp"
#include "support/saver_fixture.hpp"
#include "support/test_hooks.hpp"

#if defined(__STDCPP_FLOAT16_T__) && defined(__STDCPP_BFLOAT16_T__)
#include <stdfloat>
#endif

namespace dtype_test {

TEST(DTypeTest, MapsEigenTypes) {
  EXPECT_EQ(rh::dtype_of<Eigen::half>, rh::DType::f16);
  EXPECT_EQ(rh::dtype_of<Eigen::bfloat16>, rh::DType::bf16);
}

TEST(DTypeTest, PlainCharIsUnsignedOnEveryPlatform) {
  EXPECT_EQ(rh::dtype_of<char>, rh::DType::u8);
}

#if defined(__STDCPP_FLOAT16_T__) && defined(__STDCPP_BFLOAT16_T__)

TEST(DTypeTest, MapsStandardExtendedTypes) {
  EXPECT_EQ(rh::dtype_of<std::float16_t>, rh::DType::f16);
  EXPECT_EQ(rh::dtype_of<std::bfloat16_t>, rh::DType::bf16);
}

// Wrappers, because the standard library may lack type_info objects for the 16-bit types, which
// GoogleTest needs for a type parameter.
struct Float16 {
  using Element = std::float16_t;
  using EigenElement = Eigen::half;
};

struct BFloat16 {
  using Element = std::bfloat16_t;
  using EigenElement = Eigen::bfloat16;
};

template <class Traits>
class ExtendedFloatTest : public SaverFixture {
 protected:
  using Element = Traits::Element;

  static std::vector<Element> make_elements(std::initializer_list<double> values) {
    std::vector<Element> elements;
    for (const double value : values) elements.push_back(static_cast<Element>(value));
    return elements;
  }

  template <class T>
  static std::vector<float> convert_to_floats(const std::vector<T>& elements) {
    std::vector<float> floats;
    floats.reserve(elements.size());
    for (const T element : elements) floats.push_back(static_cast<float>(element));
    return floats;
  }
};

using ExtendedFloatTypes = testing::Types<Float16, BFloat16>;
TYPED_TEST_SUITE(ExtendedFloatTest, ExtendedFloatTypes, );

TYPED_TEST(ExtendedFloatTest, VectorRoundTrips) {
  auto saved = this->make_elements({1.5, -256, 0.125});
  decltype(saved) restored;
  this->save_value(saved);
  this->restore_value(restored);
  EXPECT_THAT(this->convert_to_floats(restored), ElementsAre(1.5, -256, 0.125));
}

TYPED_TEST(ExtendedFloatTest, ScalarRoundTrips) {
  auto saved = static_cast<TypeParam::Element>(-2.5);
  decltype(saved) restored{};
  this->save_value(saved);
  this->restore_value(restored);
  EXPECT_EQ(static_cast<float>(restored), -2.5F);
}

TYPED_TEST(ExtendedFloatTest, RestoresIntoEigenType) {
  auto saved = this->make_elements({1.5, -256});
  std::vector<typename TypeParam::EigenElement> restored;
  this->save_value(saved);
  this->restore_value(restored);
  EXPECT_THAT(this->convert_to_floats(restored), ElementsAre(1.5, -256));
}

TYPED_TEST(ExtendedFloatTest, WidensToFloat) {
  auto saved = this->make_elements({1.5, -256});
  std::vector<float> restored;
  this->save_value(saved);
  this->restore_value(restored);
  EXPECT_THAT(restored, ElementsAre(1.5, -256));
}

TYPED_TEST(ExtendedFloatTest, NarrowingRequiresConvertOption) {
  std::vector<float> saved{0.1F, 1000.3F};
  std::vector<typename TypeParam::Element> restored;
  this->save_value(saved);
  EXPECT_THROW(this->restore_value(restored), rh::CheckpointError);
  this->restore_value(restored, {}, {.convert = true});
  EXPECT_EQ(this->convert_to_floats(restored),
            this->convert_to_floats(this->make_elements({0.1F, 1000.3F})));
}

TYPED_TEST(ExtendedFloatTest, AllFiniteDetectsNonFiniteElement) {
  EXPECT_TRUE(rh::all_finite(this->make_elements({1, 60'000, -2})));
  EXPECT_FALSE(rh::all_finite(this->make_elements({1, infinity, -2})));
  EXPECT_FALSE(rh::all_finite(this->make_elements({1, 2, quiet_nan})));
}

TYPED_TEST(ExtendedFloatTest, ReportsScalar) {
  this->run_hooks([](rh::Step& step) { step.report("loss", static_cast<TypeParam::Element>(1.5)); },
                  {rh::LoggingTensorHook("loss", rh::never()), stop_at(1)});
  EXPECT_THAT(this->log.info_lines, ElementsAre("step 1: loss = 1.5"));
}

TYPED_TEST(ExtendedFloatTest, NanTensorHookChecksReportedTensor) {
  const auto gradient = this->make_elements({1, -infinity});
  const auto step_fn = [&](rh::Step& step) { step.report("gradient", gradient); };
  EXPECT_EQ(get_error_message<rh::NonFiniteError>(
                [&] { this->run_hooks(step_fn, {rh::NanTensorHook("gradient"), stop_at(1)}); }),
            "step 1: \"gradient\" is -inf at [1]");
}

#endif

}  // namespace dtype_test
