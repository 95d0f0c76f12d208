// Every decision about a model, as plain data, made before any emitter runs.
#pragma once

#include "calibrate/ranges.h"
#include "graph/model.h"
#include "numerics/encoding.h"
#include "plan/scheme.h"

namespace onnxq {

enum class Execution {
  floating,
  integer,
  /// A Relu or Clip that its tensor's range already performs. The node goes.
  folded,
  /// The node goes, and its output is its input's codes read with another encoding.
  reread,
  /// An integer kernel that measures its float input's range on every run.
  dynamic,
};

/// How a node gets at a constant that is stored as codes.
enum class Restore {
  dequantize,
  at_load,       ///< By Cast and Mul, which the runtime folds when it loads.
  after_gather,  ///< Only the rows that a Gather picks.
  in_kernel,     ///< The node becomes one that reads codes.
};

struct NodePlan {
  Execution execution = Execution::floating;
  /// Why it runs in float, for an operator that might not have.
  std::string reason;
  /// The reason comes from the samples, a search or an option, so a replay must be told.
  bool is_refused = false;
  /// The constant inputs to quantize, by slot.
  std::map<size_t, Encoding> constants;
  Restore restore = Restore::dequantize;
  /// The slots of the activations that it reads as codes.
  std::vector<size_t> coded_inputs;
  /// Those of them that it reads through a second pair, in another type.
  std::map<size_t, Encoding> converted_inputs;
  /// Its outputs exist only as codes, so float readers get them dequantized too.
  bool writes_codes = false;
  /// If it is dynamic: each row of its input gets a scale of its own.
  bool scales_rows = false;
};

struct ActivationPlan {
  Encoding encoding;
  /// The tensor for which the encoding was chosen; others share it through data movement.
  std::string owner;
  /// The user's model already has a Q/DQ pair here.
  bool preexisting = false;
  /// How far the codes read below the real values, where a shift was rounded to whole codes.
  float shortfall = 0;
  /// What the encoding was made from, unless it was handed down.
  std::optional<Range> range;
  /// The target fuses the nodes on its two sides, so its pair rounds nothing there.
  bool is_fused_away = false;
};

struct Plan {
  NameMap<NodePlan> nodes;              ///< By node name.
  NameMap<ActivationPlan> activations;  ///< The tensors that exist as codes.

  /// By the name of a weight, its fitted codes, with 4-bit ones packed. All its readers have one
  /// encoding for it. Other constants get the nearest codes.
  NameMap<Tensor> codes;
  /// By name, the values that take the place of a bias.
  NameMap<Tensor> biases;

  Layout layout;
  size_t stripped_pairs = 0;

  /// A node that the plan does not know stays as it is.
  const NodePlan& of(const Node& node) const;
  Execution execution(const Node& node) const { return of(node).execution; }
  /// Unpacked, for a constant of the planned model under one of its encodings.
  Tensor codes_of(const Model& model, const std::string& constant, const Encoding& encoding) const;
};

/// The form in which a node runs, as far as its own decision tells: 16-bit activations count as
/// `integer`, and float16 as `floating`.
Form form_of(const NodePlan& decision);

/// The user's names of the layers, tables and other weights whose form `accepts`, in graph order.
std::vector<std::string> nodes_in_forms(const Model& model, const Plan& plan,
                                        bool (*accepts)(Form));

/// The form of one node. It overrules the guesses that stand in for a measurement of its error.
struct Assignment {
  Form form = Form::stored;
  std::string reason;

  bool operator==(const Assignment&) const = default;
};

using Assignments = NameMap<Assignment>;  ///< By node name.

/// Where a plan may leave the layout that ONNX Runtime's own quantizer gives.
struct Departures {
  /// A Conv that stands for a factor by channel runs in integers only between other layers.
  bool channel_maps_follow = false;
  /// Attention's products, and layers too thin for the target, stay float.
  bool spares_poor_fits = false;
  bool scales_tables_by_row = false;
  /// Even a ConvTranspose gets its weight without a DequantizeLinear.
  bool restores_all_at_load = false;
  /// Adding a scalar becomes a change of zero point.
  bool shifts_zero_points = false;
};

constexpr Departures kAllDepartures{true, true, true, true, true};

constexpr std::string_view kAssignedByUser = "named by --overrides";

struct PlanOptions {
  Scheme scheme;
  Departures departures;
  Assignments assigned;
};

/// The tensors whose statistics a plan for this model may need, in topological order.
std::vector<std::string> tensors_to_observe(const Model& model, const Scheme& scheme);

/// Only a calibrated scheme looks at `calibration`.
Plan make_plan(const Model& model, const Calibration& calibration, const PlanOptions& options);

}  // namespace onnxq
