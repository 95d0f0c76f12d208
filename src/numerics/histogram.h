// A histogram over the top 16 bits of a float: sign, exponent and 7 bits of mantissa. It needs no
// range in advance, resolves every value to 1/128 of its size, and merges exactly in any order.
#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <span>
#include <vector>

namespace onnxq {

struct Histogram {
  static constexpr uint32_t kPageBins = 128;
  /// Pages by sign and exponent (a float's top 9 bits), made as they are hit.
  std::map<uint16_t, std::array<uint64_t, kPageBins>> pages;
  /// Exact zeros, and values that no 16-bit grid over their sample could tell from zero.
  uint64_t zeros = 0;

  bool operator==(const Histogram&) const = default;
  bool empty() const { return pages.empty() && zeros == 0; }
};

/// `magnitude` is that of the range of `values`, and `extremes` how many of them it leaves out.
Histogram make_histogram(std::span<const float> values, float magnitude, uint64_t extremes);

Histogram& operator+=(Histogram& total, const Histogram& part);

/// `count` values with magnitudes in `[from, to)`.
struct Bin {
  double from = 0;
  double to = 0;
  double count = 0;
};

/// The occupied bins of one sign, by rising magnitude.
std::vector<Bin> bins_of(const Histogram& histogram, bool negative);

/// The non-zero values, spread over `count` equal bins from `from` to `to`. The rest are left out.
std::vector<double> uniform_bins(const Histogram& histogram, double from, double to, size_t count);

}  // namespace onnxq
