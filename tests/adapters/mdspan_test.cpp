#include <array>
#include <mdspan>
#include <runhook/adapters/mdspan.hpp>

#include "support/assertions.hpp"
#include "support/saver_fixture.hpp"

namespace mdspan_test {

using MdspanTest = SaverFixture;

TEST_F(MdspanTest, RestoresAcrossLayouts) {
  std::array<float, 6> by_rows{1, 2, 3, 4, 5, 6}, by_columns{};
  save_value(std::mdspan(by_rows.data(), 2, 3));
  restore_value(std::mdspan<float, std::extents<int, 2, 3>, std::layout_left>(by_columns.data()));
  EXPECT_THAT(by_columns, ElementsAre(1, 4, 2, 5, 3, 6));
  EXPECT_THROW(restore_value(std::mdspan(by_rows.data(), 3, 2)), rh::CheckpointError);
}

TEST_F(MdspanTest, ReportsStridedConstantView) {
  const std::array<double, 6> numbers{1, quiet_nan, 3, quiet_nan, 5, quiet_nan};
  const std::layout_stride::mapping mapping(std::extents<int, 3>(), std::array{2});
  summaries.histogram("odd", std::mdspan(numbers.data(), mapping), 1);
  EXPECT_THAT(summaries.points.at(0).values, ElementsAre(1, 3, 5));
}

}  // namespace mdspan_test
