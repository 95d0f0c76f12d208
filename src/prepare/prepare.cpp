#include "prepare/prepare.h"

#include "graph/edit.h"
#include "graph/schema.h"
#include "prepare/rewrite_lists.h"
#include "prepare/rewrites.h"

namespace onnxq {

Model prepare(Model model, const Runtime& runtime) {
  remove_dead_code(model);
  raise_opset(model);
  infer_types(model);
  widen_floats(model, DataType::float16);
  widen_stored_weights(model);
  remove_identities(model);
  if (expand_axes(model)) infer_types(model);
  fold_constants(model, runtime);
  split_sums(model);
  normalize_gemms(model);
  simplify_windows(model);
  remove_dead_code(model);
  tie_tables(model);
  fold_into_producers(model);
  remove_dead_code(model);
  infer_types(model);
  return model;
}

Model prepare_for_every_operator(Model model) {
  return apply_rewrites(std::move(model), every_operator_rewrites());
}

void state_kernel_shapes(Model& model) {
  for_each_node(model.graph, [&](Node& node) {
    const Shape weight = model.type_of(node.input(1)).shape.value_or(Shape());
    if (node.is("Conv") && weight.size() > 2 && checked_size(weight))
      node.attributes.try_emplace("kernel_shape", Shape(weight.begin() + 2, weight.end()));
  });
}

}  // namespace onnxq
