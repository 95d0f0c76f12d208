// The loops that touch every value, in SIMD chosen for the CPU at run time.
#pragma once

#include <cstdint>
#include <span>

#include "core/tensor.h"

namespace onnxq {

/// No trained network computes with magnitudes from here on (2^60). They are mask values such as
/// -3.4e38 or what follows from them, and like NaN and infinity they take no part in a range.
constexpr float kExtremeMagnitude = 0x1p60F;

/// Widens `[lowest[c], highest[c]]`, which must hold zero, to cover channel c's values.
/// Returns whether it passed over any NaN or extreme value.
bool widen_ranges(const float* values, AxisLayout layout, float* lowest, float* highest);

/// Counts values by the top 16 bits of their magnitude, `key`, at `counts[key - first_key]`, plus
/// `key_count` if negative. Keys outside `[first_key, first_key + key_count)` are not counted.
void count_keys(std::span<const float> values, uint32_t first_key, uint32_t key_count,
                uint32_t* counts);

/// The scale and zero point of each channel, and the bounds on a code.
struct Grid {
  const float* scales;
  const int32_t* zero_points;
  int32_t lowest_code;
  int32_t highest_code;
};

/// The low byte of `clamp(round_half_even(value / scale) + zero_point)`, as in QuantizeLinear.
void quantize_to_bytes(const float* values, AxisLayout layout, const Grid& grid, uint8_t* codes);

/// Adds each channel's values, clamped to bounds that hold zero, to `sums[c]`, and the number
/// strictly between the bounds to `inside[c]`. NaN and extreme values count as zero.
void add_clamped_sums(const float* values, AxisLayout layout, float lowest, float highest,
                      double* sums, double* inside);

/// Sums over pairs of a reference value x and its approximation y.
struct ErrorSums {
  double signal = 0;  ///< x^2
  double noise = 0;   ///< (x - y)^2
  double energy = 0;  ///< y^2
};

/// Pairs whose reference is NaN or extreme are left out. An approximation that is NaN or extreme
/// where the reference is not makes the noise infinite.
ErrorSums sum_errors(std::span<const float> reference, std::span<const float> approximation);

}  // namespace onnxq
