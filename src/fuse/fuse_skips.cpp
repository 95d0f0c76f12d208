#include "fuse/passes.h"
#include "graph/edit.h"
#include "graph/schema.h"
#include "runtime/sample_loop.h"

namespace onnxq {

void fuse_skips(Model& model) {
  infer_types(model);
  const NameSet signals = find_signals(model, input_specs(model));
  const MutableIndex index(model.graph);
  for (Node& norm : model.graph.nodes) {
    Node* sum = norm.is("RMSNormalization") ? index.producer(norm.input(0)) : nullptr;
    const Tensor* gain = model.float_constant(norm.input(1));
    if (!sum || !sum->is("Add") || !gain || gain->rank() != 1 ||
        norm.attribute<int64_t>("axis", -1) != -1)
      continue;
    const ValueType stream{DataType::float32, Shape{-1, -1, gain->shape[0]}};
    const auto is_stream = [&](const std::string& name) {
      const Shape shape = model.type_of(name).shape.value_or(Shape());
      return signals.contains(name) && shape.size() == 3 && shape[2] == gain->shape[0];
    };
    if (!std::ranges::all_of(sum->inputs, is_stream)) continue;
    // It takes the Add's place, which comes before all that read either result.
    sum->op = "SkipSimplifiedLayerNormalization";
    sum->inputs.push_back(norm.input(1));
    sum->outputs = {norm.output(), "", "", sum->output()};
    sum->attributes = {{"epsilon", norm.attribute("epsilon", 1e-5F)}};
    add_sources(*sum, norm);
    move_to_contrib_domain(model, *sum);
    model.types[sum->output(0)] = model.types[sum->output(3)] = stream;
    mark_erased(norm);
  }
  erase_marked_nodes(model);
}

}  // namespace onnxq
