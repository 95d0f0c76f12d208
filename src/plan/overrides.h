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

/// What a run did to the float model. The names of rewritten tensors only mean something after it.
struct Replay {
  Effort effort = Effort::plain;
  bool is_equalized = false;
  bool is_unclipped = false;  ///< Ranges are the lowest and highest values seen.
  bool is_fitted = false;
  /// The form of the layers that are not listed. Before version 3, only if the run chose it.
  std::optional<Form> form;
  std::vector<std::string> unscaled;  ///< The tensors that equalization had to leave alone.
  std::optional<std::vector<std::string>> flags;  ///< As the model recorded them.
  /// A tensor of each group that got factors. Before version 3, that followed from the ranges.
  std::optional<std::vector<std::string>> scaled;
  std::vector<std::string> unclipped;  ///< The tensors whose range is so, if not all are.
  /// Whether the last layers' inputs were centred. Before version 3, they were for blocks.
  std::optional<bool> is_centred;
  std::optional<size_t> fit_samples;  ///< If the model's time limited them.
  bool is_fused = false;              ///< A decoder's attention was.
  std::vector<std::string> rotations;
  bool is_scaled_first = false;  ///< Its inputs were scaled for 4-bit blocks, before any rotation.
  bool scales_after_gates = false;

  bool operator==(const Replay&) const = default;
};

struct Overrides {
  std::map<std::string, TensorOverride> tensors;
  std::map<std::string, Form> nodes;
  std::optional<Replay> replay;

  bool operator==(const Overrides&) const = default;
};

Overrides load_overrides(const std::filesystem::path& path);
Overrides parse_overrides(std::string_view text);
std::string format_overrides(const Overrides& overrides);

}  // namespace onnxq
