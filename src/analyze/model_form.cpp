#include "analyze/model_form.h"

#include "analyze/stored_constants.h"
#include "measure/fused_kernels.h"
#include "plan/qdq_nodes.h"

namespace onnxq {

bool is_integer_operator(const Node& node) {
  return is_integer_layer(node) || node.op.starts_with("QLinear");
}

bool rounds_rows(const Index& index, const Node& node) {
  const Node* source = index.producer(node.input(0));
  return is_quantize(node) && source && source->is("Div") &&
         std::ranges::contains(index.consumers(node.output()), "MatMulIntegerToFloat", &Node::op);
}

ModelForm form_of(const Model& model) {
  const Index index(model.graph);
  const auto has = [&](const auto& is_wanted) {
    return std::ranges::any_of(index.nodes(), [&](const Node* node) { return is_wanted(*node); });
  };
  if (has([](const Node& node) { return node.op.starts_with("QLinear") || node.op == "QGemm"; }))
    return ModelForm::qlinear;
  if (has([&](const Node& node) {
        return is_quantize(node) && !model.constant(node.input(0)) && !rounds_rows(index, node);
      }))
    return ModelForm::qdq;
  if (has(is_integer_operator)) return ModelForm::dynamic;
  const bool stores_codes =
      !find_stored_constants(model, index).empty() || has([](const Node& node) {
        return is_one_of(node.op, {"MatMulNBits", "MatMulBnb4", "QMoE"});
      });
  return stores_codes ? ModelForm::weights_only : ModelForm::floating;
}

}  // namespace onnxq
