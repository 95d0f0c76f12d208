#include "numerics/kernels.h"

#include <hwy/base.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>

#if HWY_MINOR < 3  // The cross builds have Highway 1.2.
#define HWY_AVX10_2 0
#endif
// Highway compiles this file once per instruction set. The ones left out add build time, no speed.
#define HWY_DISABLED_TARGETS \
  (HWY_SSSE3 | HWY_AVX3_DL | HWY_AVX3_SPR | HWY_AVX10_2 | HWY_NEON_BF16 | HWY_ALL_SVE)
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "numerics/kernels.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace onnxq::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;
using Floats = hn::ScalableTag<float>;
using Words = hn::RebindToUnsigned<Floats>;
using Vector = hn::Vec<Floats>;

/// Calls `body(offset, lanes, load)` for each vector of `count` values; `load` pads with zeros.
template <class Body>
HWY_INLINE void for_each_vector(size_t count, const Body& body) {
  const Floats d;
  const size_t lanes = hn::Lanes(d);
  size_t i = 0;
  for (; i + lanes <= count; i += lanes) {
    body(i, lanes, [&](const float* from) HWY_ATTR { return hn::LoadU(d, from); });
  }
  if (i < count) {
    body(i, count - i, [&](const float* from) HWY_ATTR { return hn::LoadN(d, from, count - i); });
  }
}

HWY_INLINE auto is_ordinary(Vector v) {
  return hn::Lt(hn::Abs(v), hn::Set(Floats(), kExtremeMagnitude));
}

HWY_INLINE Vector ordinary_or_zero(Vector v) { return hn::IfThenElseZero(is_ordinary(v), v); }

bool widen_ranges(const float* values, AxisLayout layout, float* lowest, float* highest) {
  const Floats d;
  auto all_ordinary = is_ordinary(hn::Zero(d));
  const auto screen = [&](Vector v) HWY_ATTR {
    all_ordinary = hn::And(all_ordinary, is_ordinary(v));
    return ordinary_or_zero(v);
  };
  for (size_t block = 0; block < layout.outer; ++block) {
    if (layout.inner == 1) {
      for_each_vector(layout.channels, [&](size_t i, size_t count, auto load) HWY_ATTR {
        const Vector v = screen(load(values + i));
        hn::StoreN(hn::Min(v, load(lowest + i)), d, lowest + i, count);
        hn::StoreN(hn::Max(v, load(highest + i)), d, highest + i, count);
      });
      values += layout.channels;
      continue;
    }
    for (size_t channel = 0; channel < layout.channels; ++channel, values += layout.inner) {
      Vector low = hn::Set(d, lowest[channel]);
      Vector high = hn::Set(d, highest[channel]);
      for_each_vector(layout.inner, [&](size_t i, size_t, auto load) HWY_ATTR {
        const Vector v = screen(load(values + i));
        low = hn::Min(low, v);
        high = hn::Max(high, v);
      });
      lowest[channel] = hn::ReduceMin(d, low);
      highest[channel] = hn::ReduceMax(d, high);
    }
  }
  return !hn::AllTrue(d, all_ordinary);
}

void count_keys(std::span<const float> values, uint32_t first_key, uint32_t key_count,
                uint32_t* counts) {
  const Words du;
  // Packing the keys first drops the zeros of a Relu, on whose one counter the CPU would stall.
  constexpr size_t kBlock = 1024;
  std::array<uint32_t, kBlock + hn::MaxLanes(du)> keys;
  for (size_t start = 0; start < values.size(); start += kBlock) {
    size_t packed = 0;
    for_each_vector(
        std::min(kBlock, values.size() - start), [&](size_t i, size_t, auto load) HWY_ATTR {
          const auto bits = hn::BitCast(du, load(values.data() + start + i));
          const auto key = hn::Sub(hn::ShiftRight<17>(hn::Add(bits, bits)), hn::Set(du, first_key));
          const auto negative = hn::TestBit(bits, hn::Set(du, 0x80000000U));
          const auto slot = hn::MaskedAddOr(key, negative, key, hn::Set(du, key_count));
          const auto counted = hn::Lt(key, hn::Set(du, key_count));
          hn::StoreU(hn::Compress(slot, counted), du, keys.data() + packed);
          packed += hn::CountTrue(du, counted);
        });
    HWY_UNROLL(8)
    for (size_t i = 0; i < packed; ++i) ++counts[keys[i]];
  }
}

void quantize_to_bytes(const float* values, AxisLayout layout, const Grid& grid, uint8_t* codes) {
  const Floats d;
  const hn::RebindToSigned<Floats> di;
  const hn::Rebind<uint8_t, Floats> bytes;
  const auto store = [&](Vector value, Vector scale, auto zero_point, uint8_t* to,
                         size_t count) HWY_ATTR {
    const Vector steps = hn::Add(hn::Round(hn::Div(value, scale)), hn::ConvertTo(d, zero_point));
    const Vector code = hn::Clamp(steps, hn::Set(d, static_cast<float>(grid.lowest_code)),
                                  hn::Set(d, static_cast<float>(grid.highest_code)));
    hn::StoreN(hn::TruncateTo(bytes, hn::BitCast(Words(), hn::ConvertTo(di, code))), bytes, to,
               count);
  };
  const size_t row = layout.inner == 1 ? layout.channels : layout.inner;
  const size_t total = layout.outer * layout.channels * layout.inner;
  for (size_t start = 0; start < total; start += row) {
    const size_t channel = start / layout.inner % layout.channels;
    for_each_vector(row, [&](size_t i, size_t count, auto load) HWY_ATTR {
      const Vector value = load(values + start + i);
      if (layout.inner == 1) {
        store(value, hn::LoadNOr(hn::Set(d, 1.0F), d, grid.scales + i, count),
              hn::LoadN(di, grid.zero_points + i, count), codes + start + i, count);
      } else {
        store(value, hn::Set(d, grid.scales[channel]), hn::Set(di, grid.zero_points[channel]),
              codes + start + i, count);
      }
    });
  }
}

// Float sums are exact enough over a block this long; the blocks are then added as doubles.
constexpr size_t kSumBlock = 4096;

void add_clamped_sums(const float* values, AxisLayout layout, float lowest, float highest,
                      double* sums, double* inside) {
  const Floats d;
  for (size_t block = 0; block < layout.outer; ++block) {
    for (size_t channel = 0; channel < layout.channels; ++channel, values += layout.inner) {
      if (layout.inner == 1) {
        const float value = std::abs(*values) < kExtremeMagnitude ? *values : 0;
        sums[channel] += std::clamp(value, lowest, highest);
        inside[channel] += value > lowest && value < highest ? 1 : 0;
        continue;
      }
      for (size_t start = 0; start < layout.inner; start += kSumBlock) {
        Vector sum = hn::Zero(d);
        size_t count = 0;
        for_each_vector(std::min(kSumBlock, layout.inner - start),
                        [&](size_t i, size_t lanes, auto load) HWY_ATTR {
                          const Vector v = ordinary_or_zero(load(values + start + i));
                          sum = hn::Add(sum, hn::Clamp(v, hn::Set(d, lowest), hn::Set(d, highest)));
                          const auto within = hn::And(hn::Gt(v, hn::Set(d, lowest)),
                                                      hn::Lt(v, hn::Set(d, highest)));
                          count += hn::CountTrue(d, hn::And(within, hn::FirstN(d, lanes)));
                        });
        sums[channel] += hn::ReduceSum(d, sum);
        inside[channel] += static_cast<double>(count);
      }
    }
  }
}

ErrorSums sum_errors(std::span<const float> reference, std::span<const float> approximation) {
  const Floats d;
  ErrorSums sums;
  bool blew_up = false;
  for (size_t start = 0; start < reference.size(); start += kSumBlock) {
    Vector signal = hn::Zero(d);
    Vector noise = signal;
    Vector energy = signal;
    for_each_vector(std::min(kSumBlock, reference.size() - start), [&](size_t i, size_t,
                                                                       auto load) HWY_ATTR {
      const Vector raw = load(reference.data() + start + i);
      const Vector x = ordinary_or_zero(raw);
      const Vector y = hn::IfThenElseZero(is_ordinary(raw), load(approximation.data() + start + i));
      blew_up |= !hn::AllTrue(d, is_ordinary(y));
      signal = hn::MulAdd(x, x, signal);
      noise = hn::MulAdd(hn::Sub(x, y), hn::Sub(x, y), noise);
      energy = hn::MulAdd(y, y, energy);
    });
    sums.signal += hn::ReduceSum(d, signal);
    sums.noise += hn::ReduceSum(d, noise);
    sums.energy += hn::ReduceSum(d, energy);
  }
  if (blew_up) sums.noise = sums.energy = std::numeric_limits<double>::infinity();
  return sums;
}

}  // namespace
}  // namespace onnxq::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace onnxq {

HWY_EXPORT(widen_ranges);
HWY_EXPORT(count_keys);
HWY_EXPORT(quantize_to_bytes);
HWY_EXPORT(add_clamped_sums);
HWY_EXPORT(sum_errors);

bool widen_ranges(const float* values, AxisLayout layout, float* lowest, float* highest) {
  return HWY_DYNAMIC_DISPATCH(widen_ranges)(values, layout, lowest, highest);
}

void count_keys(std::span<const float> values, uint32_t first_key, uint32_t key_count,
                uint32_t* counts) {
  HWY_DYNAMIC_DISPATCH(count_keys)(values, first_key, key_count, counts);
}

void quantize_to_bytes(const float* values, AxisLayout layout, const Grid& grid, uint8_t* codes) {
  HWY_DYNAMIC_DISPATCH(quantize_to_bytes)(values, layout, grid, codes);
}

void add_clamped_sums(const float* values, AxisLayout layout, float lowest, float highest,
                      double* sums, double* inside) {
  HWY_DYNAMIC_DISPATCH(add_clamped_sums)(values, layout, lowest, highest, sums, inside);
}

ErrorSums sum_errors(std::span<const float> reference, std::span<const float> approximation) {
  return HWY_DYNAMIC_DISPATCH(sum_errors)(reference, approximation);
}

}  // namespace onnxq
#endif
