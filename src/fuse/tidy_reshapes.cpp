// Exporters compute a Reshape's target from other tensors' shapes, in a dozen nodes each time.
#include <ranges>

#include "fuse/passes.h"
#include "graph/edit.h"
#include "graph/flow.h"
#include "graph/layer.h"
#include "graph/schema.h"
#include "runtime/sample_loop.h"

namespace onnxq {
namespace {

/// Each of the batch, the length and the cache has other sizes in each, and so do their products.
constexpr std::array<Trial, 3> kShapeTrials{{{2, 3, 0}, {3, 5, 0}, {1, 7, 4}}};

/// A tensor's shape in each trial.
using Shapes = std::array<Shape, kShapeTrials.size()>;

NameMap<Shapes> trace_shapes(const Runtime& runtime, const Model& model) {
  const InputSpecs inputs = input_specs(model);
  const NameSet signals = find_signals(model, inputs);
  // The sizes after these depend on the values.
  const NameSet varying = tensors_downstream(model, {}, [](const Node& node) {
    return node.is_any({"Compress", "NonZero", "Unique"}) || !node.subgraphs.empty();
  });
  NameSet wanted;
  for (const Node& node : model.graph.nodes) {
    if (node.is("Reshape") && signals.contains(node.input(0)) && !varying.contains(node.output()))
      wanted.insert({node.input(0), node.output()});
  }
  const Recorder recorder(runtime, model, wanted, {});
  NameMap<Shapes> shapes;
  for (size_t i = 0; i < kShapeTrials.size(); ++i) {
    Tape tape;
    recorder.run(make_trial(inputs, fit_trial(inputs, kShapeTrials[i])), tape);
    for (const auto& [name, seen] : tape) shapes[name][i] = seen.shape;
  }
  return shapes;
}

/// A target of fixed sizes, copied ones (0) and at most one that is inferred (-1).
std::optional<Shape> constant_target(const Shapes& from, const Shapes& to) {
  Shape target;
  for (size_t axis = 0; axis < to[0].size(); ++axis) {
    bool is_fixed = true;
    bool is_copied = axis < from[0].size();
    for (const auto& [before, after] : std::views::zip(from, to)) {
      is_fixed &= after.at(axis) == to[0][axis];
      is_copied = is_copied && after[axis] == before.at(axis);
    }
    target.push_back(is_fixed ? to[0][axis] : is_copied ? 0 : -1);
  }
  return std::ranges::count(target, -1) <= 1 ? std::optional(target) : std::nullopt;
}

}  // namespace

void tidy_reshapes(Model& model, const Runtime& runtime) {
  NameMap<Shapes> shapes = trace_shapes(runtime, model);
  const Graph before = model.graph;
  const Index index(before);
  NameMap<std::string> roots;  // What each Reshape's output was, before any Reshape.
  NameMap<std::string> same;
  const auto root_of = [&](const std::string& name) {
    return roots.contains(name) ? roots.at(name) : name;
  };
  std::vector<Node> nodes;
  for (Node node : before.nodes) {
    const std::string output = node.output();
    const std::string root = root_of(node.input(0));
    const Shapes* from = lookup(shapes, root);
    const std::optional<Layer> layer = node.is("Gemm") ? as_layer(model, node) : std::nullopt;
    const Node* reader = index.sole_consumer(output);
    if (node.is("Reshape") && from && shapes.contains(output)) {
      roots[output] = root;
      if (*from == shapes.at(output) && !index.is_output(output)) {
        same[output] = root;
        continue;
      }
      if (const std::optional<Shape> target = constant_target(*from, shapes.at(output))) {
        node.inputs = {root, add_constant(model, output, "_shape", make_vector(*target))};
        node.attributes.clear();
      }
    } else if (layer && layer->inputs_first && node.attribute<int64_t>("transA", 0) == 0 && from &&
               shapes.contains(output) && reader && reader->is("Reshape") &&
               shapes.contains(reader->output()) && (*from)[0].size() > 2 &&
               std::cmp_equal((*from)[0].back(), layer->in_channels)) {
      Shapes wide = *from;
      for (Shape& shape : wide) shape.back() = static_cast<int64_t>(layer->out_channels);
      const std::optional<Shape> target = constant_target(wide, shapes.at(reader->output()));
      if (target) {
        const std::string bias = node.input(2);
        const std::string name = model.tensor_names.fresh(output, "_by_token");
        node.op = "MatMul";
        node.attributes.clear();
        node.inputs = {root, node.input(1)};
        node.outputs = {bias.empty() ? name : model.tensor_names.fresh(output, "_product")};
        if (!bias.empty()) {
          nodes.push_back(std::move(node));
          node = make_node(model, "Add", {nodes.back().output(), bias}, name, &nodes.back());
        }
        roots[output] = name;
        shapes[name] = wide;
      }
    }
    nodes.push_back(std::move(node));
  }
  model.graph.nodes = std::move(nodes);
  rename_tensors(model.graph, same);
  remove_dead_code(model);
  infer_types(model);
}

}  // namespace onnxq
