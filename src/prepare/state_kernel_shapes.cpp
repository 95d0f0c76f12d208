#include "graph/model.h"
#include "prepare/rewrites.h"

namespace onnxq {

void state_kernel_shapes(Model& model) {
  for_each_node(model.graph, [&](Node& node) {
    const Shape weight = model.type_of(node.input(1)).shape.value_or(Shape());
    if (node.is("Conv") && weight.size() > 2 && checked_size(weight))
      node.attributes.try_emplace("kernel_shape", Shape(weight.begin() + 2, weight.end()));
  });
}

}  // namespace onnxq
