#include "match/rule.h"
#include "prepare/rewrites.h"

namespace onnxq {
namespace {

using namespace match;
using Sizes = std::vector<int64_t>;

/// The Conv's pads with those of the Pad before it, if a Conv can pad in that way.
std::optional<Sizes> joint_pads(const Match& found) {
  const Tensor& amounts = *found.model.constant(found["amounts"]);
  if (amounts.type != DataType::int64 || amounts.size() < 6 ||
      found.node("pad").attribute<std::string>("mode", "constant") != "constant" ||
      found.root.attribute<std::string>("auto_pad", "").starts_with("SAME"))
    return std::nullopt;
  const std::span<const int64_t> added = amounts.values<int64_t>();
  const size_t rank = added.size() / 2;
  Sizes pads = found.root.attribute("pads", Sizes(2 * (rank - 2)));
  if (pads.size() + 4 != added.size()) return std::nullopt;
  for (size_t i = 0; i < added.size(); ++i) {
    const size_t axis = i % rank;
    if (added[i] < 0 || (axis < 2 && added[i] != 0)) return std::nullopt;
    if (axis >= 2) pads[i / rank * (rank - 2) + axis - 2] += added[i];
  }
  return pads;
}

/// Pad has no integer kernel, while a Conv pads for free.
Rule absorb_padding() {
  const Pattern pad =
      op("Pad", {any("x"), constant("amounts"), either({absent(), number(0)}), absent()});
  return {op("Conv", {pad.as("pad").shared()}),
          [](const Match& found) { return joint_pads(found).has_value(); },
          [](Edit& edit) {
            Node& conv = edit.keep(edit.match.root);
            conv.inputs[0] = edit["x"];
            conv.attributes.erase("auto_pad");
            conv.attributes["pads"] = *joint_pads(edit.match);
          }};
}

/// The integer kernel refuses the attribute even when it says nothing.
Rule drop_unit_dilations() {
  return {op("AveragePool"),
          [](const Match& found) {
            const Sizes dilations = found.root.attribute("dilations", Sizes{0});
            return std::ranges::all_of(dilations, [](int64_t d) { return d == 1; });
          },
          [](Edit& edit) { edit.keep(edit.match.root).attributes.erase("dilations"); }};
}

}  // namespace

void simplify_windows(Model& model) {
  apply_rules(model, {absorb_padding(), drop_unit_dilations()});
}

}  // namespace onnxq
