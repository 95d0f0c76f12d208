// Decisions that a user makes, or saved from a run, and their JSON file.
#pragma once

#include <map>
#include <utility>

#include "numerics/range.h"
#include "onnxq/quantize.h"
#include "target/target.h"

namespace onnxq {

/// What is not set is decided as usual.
struct TensorOverride {
  std::optional<DataType> type;
  std::optional<Range> range;
  std::vector<float> scales;  ///< One, or for a weight one per channel.
  std::vector<int32_t> zero_points;
  std::optional<bool> symmetric;
  /// These three are for constants.
  std::optional<bool> reduce_range;
  std::optional<int> axis;
  bool per_tensor = false;

  bool operator==(const TensorOverride&) const = default;
};

enum class NodeOverride {
  stored_weights,  ///< Runs in float, with quantized weights.
  float_weights,
  blocks4,
  blocks8,
  wide,
};

constexpr auto choices(NodeOverride /*tag*/) {
  return std::to_array<Choice<NodeOverride>>({{"float", NodeOverride::stored_weights},
                                              {"fp32", NodeOverride::float_weights},
                                              {"int4-blocks", NodeOverride::blocks4},
                                              {"int8-blocks", NodeOverride::blocks8},
                                              {"16-bit", NodeOverride::wide}});
}

constexpr Form form_of(NodeOverride node) {
  return std::array{Form::stored, Form::floating, Form::blocks4, Form::blocks8,
                    Form::wide}[std::to_underlying(node)];
}

/// What a run did to the float model. The names of rewritten tensors only mean something after it.
struct Replay {
  Effort effort = Effort::plain;
  bool is_equalized = false;
  bool is_unclipped = false;  ///< Ranges are the lowest and highest values seen.
  bool is_fitted = false;
  /// The form that the run chose for the whole model, if it was not calibrated integers.
  std::optional<NodeOverride> chosen_form;
  std::vector<std::string> unscaled;  ///< The tensors that equalization had to leave alone.
  std::optional<std::vector<std::string>> flags;  ///< As the model recorded them.

  bool operator==(const Replay&) const = default;
};

struct Overrides {
  std::map<std::string, TensorOverride> tensors;
  std::map<std::string, NodeOverride> nodes;
  std::optional<Replay> replay;

  bool operator==(const Overrides&) const = default;
};

Overrides load_overrides(const std::filesystem::path& path);
Overrides parse_overrides(std::string_view text);
std::string format_overrides(const Overrides& overrides);

}  // namespace onnxq
