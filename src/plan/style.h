// From ranges to an encoding, in a given style and under the user's override.
#pragma once

#include "numerics/encoding.h"
#include "plan/overrides.h"

namespace onnxq {

struct Style {
  DataType type = DataType::uint8;
  bool symmetric = false;
  bool reduced = false;
  std::optional<int> axis;
  int64_t block_size = 0;
  float least_range = 0;

  bool operator==(const Style&) const = default;
};

/// `name` is for messages about an override that does not fit.
Encoding encode_constant(const std::string& name, const Tensor& values, const Style& style,
                         const TensorOverride* chosen);
/// An activation may reach any code of its type, whichever its range was spread over.
Encoding encode_activation(const std::string& name, Range range, const Style& style,
                           const TensorOverride* chosen);

}  // namespace onnxq
