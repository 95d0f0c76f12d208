#include "measure/fused_kernels.h"

#include "plan/operators.h"
#include "runtime/saved_graph.h"

namespace onnxq {

Model optimized_graph(const Runtime& runtime, const Model& model) {
  return save_optimized_graph(runtime, model).optimized;
}

bool is_integer_layer(const Node& node) {
  return is_one_of(node.op, {"QLinearConv", "QLinearMatMul", "QGemm", "MatMulIntegerToFloat",
                             "MatMulInteger", "ConvInteger", "DynamicQuantizeMatMul", "QAttention",
                             "DynamicQuantizeLSTM", "QEmbedLayerNormalization"});
}

KernelCount count_kernels(const Model& model, const Model& optimized) {
  KernelCount count;
  for_each_node(model.graph, [&](const Node& node) {
    count.weighted +=
        has_weights(node) || is_integer_layer(node) || is_one_of(node.op, {"MatMulNBits", "QMoE"})
            ? 1
            : 0;
  });
  for_each_node(optimized.graph,
                [&](const Node& node) { count.integer += is_integer_layer(node) ? 1 : 0; });
  return count;
}

}  // namespace onnxq
