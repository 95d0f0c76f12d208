#include "graph/projection.h"

namespace onnxq {

std::optional<Projection> projection_of(const Model& model, const Index& index,
                                        const std::string& name) {
  const Node* product = index.producer(name);
  const Node* sum = nullptr;
  const Tensor* bias = nullptr;
  if (product && product->is("Add")) {
    sum = product;
    const size_t slot = model.constant(sum->input(0)) ? 1 : 0;
    bias = model.float_constant(sum->input(1 - slot));
    product =
        bias && index.sole_consumer(sum->input(slot)) ? index.producer(sum->input(slot)) : nullptr;
  }
  std::optional<Layer> layer =
      product && product->is("MatMul") ? as_layer(model, *product) : std::nullopt;
  if (!layer || index.consumers(product->input(1)).size() != 1 ||
      (bias && bias->shape != Shape{static_cast<int64_t>(layer->out_channels)}))
    return std::nullopt;
  if (bias) layer->bias = *bias;
  return Projection{product, sum, *std::move(layer)};
}

}  // namespace onnxq
