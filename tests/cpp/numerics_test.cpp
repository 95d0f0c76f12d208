#include <gmock/gmock.h>
#include <hwy/highway.h>

#include <cmath>
#include <limits>

#include "calibrate/statistics.h"
#include "models.h"
#include "numerics/encoding.h"
#include "numerics/error.h"
#include "numerics/range_selection.h"

namespace onnxq {
namespace {

constexpr Codes kUint8{DataType::uint8, 0, 255};
constexpr Codes kSevenBits{DataType::int8, -64, 64};

/// Runs `check` on seeded tensors of odd shapes, on each instruction set that this CPU has.
void for_many_tensors(const std::function<void(const Tensor&, int axis)>& check) {
  for (const int64_t target : hwy::SupportedAndGeneratedTargets()) {
    hwy::SetSupportedTargetsForTest(target);
    std::mt19937 random(3);
    for (int trial = 0; trial < 30; ++trial) {
      const auto size = [&](int64_t most) {
        return std::uniform_int_distribution<int64_t>(1, most)(random);
      };
      const float magnitude = std::pow(10.0F, static_cast<float>(size(13) - 7));
      check(random_tensor({size(3), size(37), size(41)}, random, -magnitude / 3, magnitude),
            trial % 3);
    }
  }
  hwy::SetSupportedTargetsForTest(0);
}

size_t channel_of(const Tensor& tensor, int axis, size_t element) {
  const AxisLayout layout = layout_around(tensor.shape, axis);
  return element / layout.inner % layout.channels;
}

Tensor laplace(size_t count) {
  std::mt19937 random(5);
  std::vector<float> values(count);
  for (float& value : values)
    value = std::exponential_distribution<float>()(random) * (random() % 2 == 0 ? 1.0F : -1.0F);
  return make_vector(std::move(values));
}

double round_trip_db(const Tensor& tensor, Range range) {
  const Encoding encoding = affine_encoding(range, kUint8);
  return sqnr_db(sum_errors(tensor.values<float>(),
                            dequantize(quantize(tensor, encoding), encoding).values<float>()));
}

TEST(Kernels, RangesAndSumsMatchAPlainLoop) {
  for_many_tensors([](const Tensor& tensor, int axis) {
    const AxisLayout layout = layout_around(tensor.shape, axis);
    std::vector<Range> ranges(layout.channels);
    std::vector<double> sums(layout.channels);
    for (size_t i = 0; const float value : tensor.values<float>()) {
      const size_t c = channel_of(tensor, axis, i++);
      ranges[c] = join(ranges[c], {value, value});
      sums[c] -= std::max(value, 0.0F);
    }
    EXPECT_EQ(measure_ranges(tensor, axis).channels, ranges);
    std::vector<double> inside(layout.channels);
    add_clamped_sums(tensor.values<float>().data(), layout, 0, kInfinity, sums.data(),
                     inside.data());
    EXPECT_EQ(std::ranges::fold_left(inside, 0.0, std::plus()),
              std::ranges::count_if(tensor.values<float>(), [](float value) { return value > 0; }));
    EXPECT_THAT(
        sums, testing::Each(testing::DoubleNear(0, 1e-3 * measure_ranges(tensor).whole().width())));
  });
}

TEST(Kernels, QuantizeRoundsAsQuantizeLinearDoes) {
  for_many_tensors([](const Tensor& tensor, int axis) {
    const Encoding encoding =
        symmetric_encoding(measure_ranges(tensor, axis).channels, kSevenBits, axis);
    std::vector<int8_t> wanted;
    for (const float value : tensor.values<float>()) {
      wanted.push_back(static_cast<int8_t>(
          std::nearbyint(value / encoding.scales[channel_of(tensor, axis, wanted.size())])));
    }
    EXPECT_TRUE(std::ranges::equal(quantize(tensor, encoding).values<int8_t>(), wanted));
  });
  const Tensor ties = make_vector<float>({0.5, 1.5, 2.5, -7, 900});
  EXPECT_THAT(quantize(ties, {kUint8, {1}, {3}}).values<uint8_t>(),
              testing::ElementsAre(3, 5, 5, 0, 255));
}

TEST(Statistics, MergedHalvesEqualTheWholeAndCountEveryValue) {
  for_many_tensors([](const Tensor& tensor, int) {
    const std::span<const float> values = tensor.values<float>();
    const auto part = [](std::span<const float> some) {
      return measure(make_vector(std::vector(some.begin(), some.end())), 5, true);
    };
    TensorStatistics merged = part(values.subspan(values.size() / 2));
    merged += part(values.first(values.size() / 2));
    EXPECT_EQ(merged.histogram, part(values).histogram);
    EXPECT_EQ(merged.range, part(values).range);
    double negatives = 0;
    for (const Bin& bin : bins_of(merged.histogram, true)) negatives += bin.count;
    EXPECT_EQ(negatives, std::ranges::count_if(values, [](float value) { return value < 0; }));
  });
}

TEST(Statistics, ExtremeValuesTakeNoPartInARange) {
  const TensorStatistics masked =
      measure(make_vector<float>({-3.4e38F, 2, -kInfinity, -1, 0}), -1, true);
  EXPECT_EQ(masked.range, (Range{-1, 2}));
  EXPECT_EQ(masked.histogram.zeros, 1U);
  EXPECT_TRUE(masked.is_masked());
  const TensorStatistics broken =
      measure(make_vector<float>({std::nanf(""), 2, kInfinity, -kInfinity}), -1, true);
  EXPECT_EQ(broken.range, (Range{0, 2}));
  EXPECT_FALSE(broken.is_masked());
}

TEST(Encoding, MatchesOnnxRuntimesArithmetic) {
  EXPECT_EQ(affine_encoding({-1, 3}, kUint8),
            (Encoding{kUint8, {static_cast<float>(4.0 / 255)}, {64}}));
  EXPECT_EQ(affine_encoding({0, 0}, kUint8), (Encoding{kUint8, {1}, {0}}));
}

TEST(Encoding, AHugeBiasRaisesOnlyItsOwnChannelsScale) {
  Encoding weight =
      symmetric_encoding(std::vector<Range>{{0, 1}, {0, 1e-9F}, {0, 0}}, kSevenBits, 0);
  const Tensor bias = make_vector<float>({0.5, -0.7F, 0.2F});
  make_room_for_bias(weight, 0.01F, bias.values<float>());
  EXPECT_EQ(weight.scales[0], 1.0F / 64);
  const Encoding encoding = bias_encoding(weight, 0.01F);
  const Tensor restored = dequantize(quantize(bias, encoding), encoding);
  EXPECT_THAT(restored.values<float>(),
              testing::Pointwise(testing::FloatNear(1e-4F), bias.values<float>()));
}

TEST(RangeSelection, PercentileMatchesASort) {
  const Tensor values = laplace(100'000);
  const TensorStatistics seen = measure(values, 1, true);
  std::vector<float> magnitudes;
  for (const float value : values.values<float>()) magnitudes.push_back(std::abs(value));
  std::ranges::sort(magnitudes);
  EXPECT_NEAR(percentile_range(seen.histogram, seen.range, 99).highest, magnitudes[99'000], 0.04);
  EXPECT_EQ(percentile_range(seen.histogram, seen.range, 100), seen.range);
}

TEST(RangeSelection, LeastErrorIsAsGoodAsABruteForceSearch) {
  const Tensor values = laplace(200'000);
  const TensorStatistics seen = measure(values, 1, true);
  double best = 0;
  for (int limit = 5; limit < 14; ++limit)
    best = std::max(best,
                    round_trip_db(values, {-static_cast<float>(limit), static_cast<float>(limit)}));
  EXPECT_GT(round_trip_db(values, least_error_range(seen.histogram, seen.range, 256)), best - 0.1);
}

TEST(RangeSelection, EntropyCutsALongTailAndKeepsAFlatDistribution) {
  TensorStatistics tailed = measure(laplace(100'000), 1, true);
  tailed += measure(make_vector<float>({400}), 1, true);
  EXPECT_THAT(least_divergence_range(tailed.histogram, tailed.range, 256).highest,
              testing::AllOf(testing::Gt(6), testing::Lt(60)));
  std::mt19937 random(1);
  const TensorStatistics flat = measure(random_tensor({50'000}, random), 1, true);
  EXPECT_EQ(least_divergence_range(flat.histogram, flat.range, 256), flat.range);
}

TEST(Error, IsFiniteWhateverTheValues) {
  const std::vector<float> x{3, 4, -kInfinity};
  EXPECT_NEAR(sqnr_db(sum_errors(x, std::vector<float>{3, 4.5, 0})), 20, 1e-6);
  EXPECT_TRUE(std::isfinite(sqnr_db(sum_errors(x, x))));
  EXPECT_THAT(sqnr_db(sum_errors(x, std::vector<float>{std::nanf(""), 4, 0})),
              testing::AllOf(testing::Lt(-100), testing::Gt(-1000)));
}

TEST(Float8, EveryNumberSurvivesAndOthersGoToTheNearest) {
  std::vector<std::byte> bytes(127);
  for (size_t bits = 0; bits < bytes.size(); ++bits) bytes[bits] = static_cast<std::byte>(bits);
  const Tensor codes = copy_tensor(DataType::float8, {127}, bytes);
  const Tensor floats = convert(codes, DataType::float32);
  const std::span<const float> numbers = floats.values<float>();
  EXPECT_TRUE(is_identical(convert(floats, DataType::float8), codes));
  EXPECT_EQ(numbers[1], 0x1p-9F);
  EXPECT_EQ(nearest_float8(1e9F), numbers.back());
  EXPECT_EQ(numbers.back(), 448);
  for (size_t i = 1; i < numbers.size(); ++i) {
    const float middle = (numbers[i - 1] + numbers[i]) / 2;
    EXPECT_EQ(nearest_float8(-middle), -numbers[i - i % 2]);
    EXPECT_EQ(nearest_float8(middle * 1.001F), numbers[i]);
    EXPECT_EQ(nearest_float8(middle * 0.999F), numbers[i - 1]);
  }
}

}  // namespace
}  // namespace onnxq
