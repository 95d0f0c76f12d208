#include "graph/edit.h"
#include "graph/index.h"
#include "prepare/rewrites.h"

namespace onnxq {
namespace {

using Sizes = std::vector<int64_t>;

/// Pad has no integer kernel, while a Conv pads for free.
void absorb_padding(const Model& model, Node& conv, const Node& pad) {
  const Tensor* amounts = model.constant(pad.input(1));
  if (!amounts || amounts->type != DataType::int64 || amounts->size() < 6 ||
      !pad.input(3).empty() || pad.attribute<std::string>("mode", "constant") != "constant" ||
      !(pad.input(2).empty() || model.scalar(pad.input(2)) == 0) ||
      !is_one_of(conv.attribute<std::string>("auto_pad", "NOTSET"), {"NOTSET", "VALID"})) {
    return;
  }
  const std::span<const int64_t> added = amounts->values<int64_t>();
  const size_t rank = added.size() / 2;
  Sizes pads = conv.attribute("pads", Sizes(2 * (rank - 2)));
  if (pads.size() + 4 != added.size()) return;
  for (size_t i = 0; i < added.size(); ++i) {
    const size_t axis = i % rank;
    if (added[i] < 0 || (axis < 2 && added[i] != 0)) return;
    if (axis >= 2) pads[i / rank * (rank - 2) + axis - 2] += added[i];
  }
  conv.attributes.erase("auto_pad");
  conv.attributes["pads"] = std::move(pads);
  conv.inputs[0] = pad.input(0);
  add_sources(conv, pad);
}

}  // namespace

void simplify_windows(Model& model) {
  const MutableIndex index(model.graph);
  for (Node* node : index.nodes()) {
    const Node* before = index.producer(node->input(0));
    if (node->is("Conv") && before && before->is("Pad")) absorb_padding(model, *node, *before);
    // The integer kernel refuses the attribute even when it says nothing.
    if (node->is("AveragePool") && std::ranges::all_of(node->attribute("dilations", Sizes()),
                                                       [](int64_t d) { return d == 1; })) {
      node->attributes.erase("dilations");
    }
  }
  remove_dead_code(model);
}

}  // namespace onnxq
