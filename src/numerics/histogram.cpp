#include "numerics/histogram.h"

#include <algorithm>
#include <bit>
#include <numeric>

#include "numerics/kernels.h"

namespace onnxq {
namespace {

constexpr uint32_t kPageBins = Histogram::kPageBins;
constexpr uint16_t kNegativePage = 256;

double magnitude_at(uint32_t key) { return std::bit_cast<float>(key << 16); }

}  // namespace

Histogram make_histogram(std::span<const float> values, float magnitude, uint64_t extremes) {
  // Counters for this many powers of two below the largest value fit in the L1 cache.
  constexpr uint32_t kOctaves = 24;
  const uint32_t end_page = (std::bit_cast<uint32_t>(magnitude) << 1 >> 24) + 1;
  const uint32_t first_page = std::max(end_page, kOctaves + 1) - kOctaves;
  Histogram histogram{.zeros = values.size() - extremes};
  constexpr size_t kMostPerPass = size_t{1} << 31;  // The counters have 32 bits.
  for (size_t start = 0; start < values.size(); start += kMostPerPass) {
    std::array<uint32_t, size_t{2} * kOctaves * kPageBins> counts{};
    count_keys(values.subspan(start, std::min(kMostPerPass, values.size() - start)),
               first_page * kPageBins, kOctaves * kPageBins, counts.data());
    for (uint32_t i = 0; i < 2 * kOctaves; ++i) {
      const auto counted = std::span(counts).subspan(size_t{i} * kPageBins, kPageBins);
      const uint32_t total = std::accumulate(counted.begin(), counted.end(), 0U);
      if (total == 0) continue;
      auto& page = histogram.pages[first_page + i % kOctaves + i / kOctaves * kNegativePage];
      std::ranges::transform(page, counted, page.begin(), std::plus());
      histogram.zeros -= total;
    }
  }
  return histogram;
}

Histogram& operator+=(Histogram& total, const Histogram& part) {
  for (const auto& [index, counts] : part.pages) {
    auto& page = total.pages[index];
    std::ranges::transform(page, counts, page.begin(), std::plus());
  }
  total.zeros += part.zeros;
  return total;
}

std::vector<Bin> bins_of(const Histogram& histogram, bool negative) {
  std::vector<Bin> bins;
  for (const auto& [index, counts] : histogram.pages) {
    if ((index >= kNegativePage) != negative) continue;
    for (uint32_t i = 0; i < kPageBins; ++i) {
      if (counts[i] == 0) continue;
      const uint32_t key = index % kNegativePage * kPageBins + i;
      bins.push_back({magnitude_at(key), magnitude_at(key + 1), static_cast<double>(counts[i])});
    }
  }
  return bins;
}

std::vector<double> uniform_bins(const Histogram& histogram, double from, double to, size_t count) {
  std::vector<double> result(count);
  if (!(to > from)) return result;
  const auto size = static_cast<double>(count);
  const auto position = [&](double value) { return (value - from) / (to - from) * size; };
  for (const bool negative : {false, true}) {
    for (const Bin& bin : bins_of(histogram, negative)) {
      const double start = position(negative ? -bin.to : bin.from);
      const double end = position(negative ? -bin.from : bin.to);
      if (end < 0 || start > size) continue;
      // A bin that straddles an end holds the extreme value itself, so all of it goes inside.
      const double first = std::clamp(start, 0.0, size - 1e-6);
      const double last = std::clamp(end, first + 1e-7, size);
      for (auto i = static_cast<size_t>(first); static_cast<double>(i) < last; ++i) {
        const auto edge = static_cast<double>(i);
        result[i] +=
            bin.count * (std::min(last, edge + 1) - std::max(first, edge)) / (last - first);
      }
    }
  }
  return result;
}

}  // namespace onnxq
