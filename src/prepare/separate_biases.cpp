#include "graph/edit.h"
#include "graph/index.h"
#include "graph/layer.h"
#include "prepare/rewrites.h"

namespace onnxq {

void separate_biases(Model& model) {
  const MutableIndex index(model.graph);
  for (Node* node : index.nodes()) {
    const std::optional<Layer> layer = as_layer(model, *node);
    if (!layer || node->is("MatMul") || layer->is_channel_map()) continue;
    if (!layer->bias || index.consumers(node->input(2)).size() > 1)
      replace_bias(model, *node, bias_values(*layer));
  }
}

}  // namespace onnxq
