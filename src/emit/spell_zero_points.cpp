#include "emit/passes.h"
#include "graph/edit.h"
#include "graph/schema.h"
#include "numerics/encoding.h"
#include "plan/qdq_nodes.h"

namespace onnxq {

void spell_zero_points(Model& model) {
  infer_types(model);  // Only its input tells the type of a DQ without a zero point.
  for_each_node(model.graph, [&](Node& node) {
    if (!(is_quantize(node) || is_dequantize(node)) || !node.input(2).empty()) return;
    const std::optional<Shape> shape = model.type_of(node.input(1)).shape;
    const std::optional<size_t> count = shape.and_then(checked_size);
    const DataType type = code_type(model, node);
    if (!count || type == DataType::undefined) return;
    const Tensor zeros = make_tensor(*shape, std::vector<int32_t>(*count));
    node.inputs.resize(3);
    node.inputs[2] = add_constant(model, node.input(0), "_zero_point",
                                  packed(convert(zeros, unpacked_type(type)), type));
  });
}

}  // namespace onnxq
