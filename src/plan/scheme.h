// The user's options and the target's needs, resolved into what planning goes by.
#pragma once

#include "graph/model.h"
#include "plan/overrides.h"
#include "target/target.h"

namespace onnxq {

/// How a plan is spelled in ONNX.
struct Layout {
  Format format = Format::qdq;
  bool guards_fusion = true;
  bool dedicated_pairs = false;
  bool weight_pairs = false;
  bool contrib_ops = false;
  /// Needs a runtime that folds a Transpose of integer codes.
  bool shares_codes = false;
  /// The tensors that may be float16, by the user's names. Null if none may.
  std::shared_ptr<const NameSet> half_tensors;
  bool spells_zero_points = false;
  /// Symmetric weights get the zero point -1, and codes that are one lower.
  bool offsets_weights = false;
  /// Even the pairs that the target fuses away. Without them, the model computes as it does there.
  bool writes_fused_pairs = false;
};

/// Names are those of the user's nodes.
struct Selection {
  std::vector<std::string> keep_fp32;  ///< Substrings.
  NameSet excluded;
  std::optional<NameSet> chosen;

  /// Why the node must stay wholly float, if it must.
  std::optional<std::string> refusal(const Node& node) const;
  bool chooses(const Node& node) const { return chosen && chosen->contains(user_name(node)); }
};

struct Scheme {
  Target target = target_named(TargetName::ort_cpu);
  /// What layers get unless they are assigned another, or the target has no kernel for them.
  Form form = Form::integer;
  Coverage coverage = Coverage::regions;
  Layout layout;
  Selection selection;

  DataType activation_type = DataType::uint8;
  DataType weight_type = DataType::int8;
  bool symmetric_activations = false;
  std::optional<bool> symmetric_weights;
  bool per_channel = true;
  int block_size = 0;
  bool reduce_range = false;
  bool avoids_saturation = true;
  float least_range = 0;
  NameMap<int> channel_axes;  ///< By the user's node.
  NameMap<TensorOverride> overrides;

  NameSet float_outputs;  ///< The user's nodes.
  bool float_bias = false;
  bool keep_clamps = false;
  bool strip_inner_pairs = false;
  bool fold_at_load = false;         ///< Where only weights are quantized.
  bool dequantizes_weights = false;  ///< Even blocks that a kernel could read.

  bool is_calibrated() const { return form == Form::integer; }
  bool is_weights_only() const { return form != Form::integer && !is_dynamic(form); }
};

/// What a target gets when no option says otherwise.
Scheme default_scheme(TargetName target, bool all_operators = false);

/// The same scheme with `form` for the layers that are assigned none.
Scheme in_form(Scheme scheme, Form form);

/// Whether one of the user's nodes that `node` stands for has `pattern` in its name.
bool matches(const Node& node, std::string_view pattern);

}  // namespace onnxq
