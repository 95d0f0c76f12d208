#include "plan/scheme.h"

#include "core/text.h"

namespace onnxq {

bool matches(const Node& node, std::string_view pattern) {
  return std::ranges::any_of(node.sources,
                             [&](const std::string& name) { return name.contains(pattern); });
}

std::optional<std::string> Selection::refusal(const Node& node) const {
  for (const std::string& pattern : keep_fp32) {
    if (matches(node, pattern)) return fmt::format("matched --keep-fp32 {}", quote(pattern));
  }
  if (std::ranges::any_of(node.sources,
                          [&](const std::string& name) { return excluded.contains(name); }))
    return "named by --exclude-nodes";
  // A clamp that its layer's range performs costs no precision, so it need not be asked for.
  if (chosen && !chooses(node) && !node.is_any({"Relu", "Clip"}))
    return "not chosen by --op-types or --nodes";
  return std::nullopt;
}

Scheme default_scheme(TargetName target, bool all_operators) {
  const Target& row = target_named(target);
  return {.target = row,
          .coverage = all_operators ? Coverage::everything : row.coverage,
          .layout = {.format = row.format, .guards_fusion = row.fuses_between_pairs},
          .activation_type = row.activation_types.front(),
          .weight_type = row.weight_types.front(),
          .symmetric_activations = row.symmetric_only,
          .symmetric_weights = row.symmetric_only ? std::optional(true) : std::nullopt,
          .avoids_saturation = row.saturates,
          .least_range = row.least_range,
          .float_bias = row.only_dequantizes_weights,
          .fold_at_load = row.folds_constants};
}

Scheme in_form(Scheme scheme, Form form) {
  scheme.form = form;
  if (scheme.is_calibrated()) return scheme;
  scheme.coverage = Coverage::regions;
  scheme.layout.format = Format::qdq;
  scheme.strip_inner_pairs = false;
  return scheme;
}

}  // namespace onnxq
