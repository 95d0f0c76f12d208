// The limits are those of lib/wasm/jsep/webgpu/ops in release 1.31.
#include "analyze/web_import.h"

#include <fmt/format.h>

namespace onnxq {
namespace {

std::string beyond_javascript(const Model& model, const Node& node) {
  if (node.op == "MatMulNBits" && node.attribute<int64_t>("bits", 4) == 8)
    return "MatMulNBits of 8 bits";
  const Tensor* table = node.op == "GatherBlockQuantized" ? model.constant(node.input(0)) : nullptr;
  if (table && table->type == DataType::uint8) return "GatherBlockQuantized of 8 bits";
  // It ignores the mask without a word, and refuses the others.
  if (node.op == "GroupQueryAttention" &&
      (!node.input(10).empty() || node.attribute<int64_t>("local_window_size", -1) != -1 ||
       node.attribute<int64_t>("rotary_interleaved", 0) != 0))
    return "GroupQueryAttention with a mask";
  if (node.is_any({"AveragePool", "MaxPool"}) && node.attribute<int64_t>("ceil_mode", 0) != 0)
    return "pools with ceil_mode";
  return "";
}

}  // namespace

WebImport web_import_for(const Model& model) {
  std::string reason;
  for_each_node(model.graph, [&](const Node& node) {
    if (reason.empty()) reason = beyond_javascript(model, node);
  });
  // Later versions of Cast, Conv and Reshape would run in WebAssembly.
  constexpr int kLastOpset = 21;
  if (reason.empty() && model.opset() > kLastOpset) reason = fmt::format("opset {}", model.opset());
  return {reason.empty() ? "onnxruntime-web" : "onnxruntime-web/webgpu", reason};
}

}  // namespace onnxq
