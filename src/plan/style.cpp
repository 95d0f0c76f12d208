#include "plan/style.h"

#include "core/text.h"

namespace onnxq {
namespace {

Encoding spread(std::vector<Range> ranges, const Style& style) {
  for (Range& range : ranges)
    range.highest = std::max(range.highest, range.lowest + style.least_range);
  const Codes codes = usable_codes(style.type, style.symmetric, style.reduced);
  Encoding encoding = style.symmetric ? symmetric_encoding(ranges, codes, style.axis)
                                      : affine_encoding(ranges, codes, style.axis);
  encoding.block_size = style.block_size;
  return encoding;
}

/// Without a zero point, a symmetric or signed tensor gets the middle code, and another the first.
void use_given_scales(const std::string& name, const TensorOverride& chosen, Encoding& encoding) {
  const size_t count = encoding.scales.size();
  if (chosen.scales.size() != 1 && chosen.scales.size() != count) {
    fail("the override of {} has {}, and the tensor needs {}; give that many, or set `axis`",
         quote(name), count_of(chosen.scales.size(), "scale"), count);
  }
  const Codes all = full_range(encoding.codes.type);
  const int32_t usual =
      chosen.symmetric.value_or(false) && all.lowest == 0 ? all.highest / 2 + 1 : 0;
  for (size_t i = 0; i < count; ++i) {
    const size_t given = i % chosen.scales.size();
    const int32_t zero_point = chosen.zero_points.empty() ? usual : chosen.zero_points[given];
    if (zero_point < all.lowest || zero_point > all.highest) {
      fail("the override of {} has zero point {}, which {} cannot hold; change it or the `type`",
           quote(name), zero_point, type_name(all.type));
    }
    encoding.scales[i] = chosen.scales[given];
    encoding.zero_points[i] = zero_point;
  }
  // The usual bounds would cut off values that these scales were chosen to hold.
  if (!chosen.reduce_range.value_or(false)) encoding.codes = all;
}

Encoding encode(const std::string& name, std::vector<Range> ranges, const Style& style,
                const TensorOverride* chosen) {
  if (chosen && chosen->range) std::ranges::fill(ranges, *chosen->range);
  Encoding encoding = spread(std::move(ranges), style);
  if (chosen && !chosen->scales.empty()) use_given_scales(name, *chosen, encoding);
  return encoding;
}

}  // namespace

Encoding encode_constant(const std::string& name, const Tensor& values, const Style& style,
                         const TensorOverride* chosen) {
  return encode(name,
                style.block_size != 0 ? block_ranges(values, *style.axis, style.block_size)
                                      : measure_ranges(values, style.axis).channels,
                style, chosen);
}

Encoding encode_activation(const std::string& name, Range range, const Style& style,
                           const TensorOverride* chosen) {
  if (bit_width(style.type) < 8 || (chosen && chosen->axis)) {
    fail("the override of {} does not suit an activation, which has one scale and 8 or 16 bits",
         quote(name));
  }
  // Any scale holds a tensor of zeros, but a bias must be able to go by it.
  if (range.width() == 0 && style.symmetric) range.highest = 1;
  Encoding encoding = encode(name, {range}, style, chosen);
  encoding.codes = full_range(style.type);
  return encoding;
}

}  // namespace onnxq
