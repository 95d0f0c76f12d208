// A symmetric weight leaves out the code -128, so there is room to move all its codes down. Its
// values stay the same to the last bit, and all channels still share a zero point, as ONNX
// Runtime's integer Conv needs.
#include "emit/passes.h"
#include "graph/edit.h"
#include "plan/qdq_nodes.h"

namespace onnxq {
namespace {

Tensor one_lower(const Tensor& codes) {
  std::vector<int8_t> lower(std::from_range, codes.values<int8_t>());
  for (int8_t& code : lower) --code;
  return make_tensor(codes.shape, std::move(lower));
}

}  // namespace

void offset_weights(Model& model) {
  NameMap<std::string> lowered;  // Several graphs may read one weight.
  for_each_node(model.graph, [&](Node& node) {
    const Tensor* codes = is_dequantize(node) ? model.constant(node.input(0)) : nullptr;
    const Tensor* zero_points = model.constant(node.input(2));
    if (!codes || !zero_points || codes->type != DataType::int8 ||
        std::ranges::any_of(zero_points->values<int8_t>(), std::identity()) ||
        std::ranges::contains(codes->values<int8_t>(), INT8_MIN))
      return;
    for (const size_t slot : {0, 2}) {
      std::string& name = node.inputs[slot];
      std::string& copy = lowered[name];
      if (copy.empty())
        copy = add_constant(model, name, "_lowered", one_lower(*model.constant(name)));
      name = copy;
    }
  });
}

}  // namespace onnxq
