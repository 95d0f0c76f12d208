#include "emit/constant_writer.h"
#include "emit/passes.h"
#include "graph/edit.h"
#include "graph/index.h"

namespace onnxq {
namespace {

/// The producer of a folded clamp's input writes the clamp's output instead.
void remove_folded_clamps(Model& model, const Plan& plan) {
  const MutableIndex index(model.graph);
  NameMap<Node*> producers;
  for (Node* node : index.nodes()) {
    if (plan.execution(*node) != Execution::folded) continue;
    Node* const* earlier = lookup(producers, node->input(0));
    Node* producer = producers[node->output()] =
        earlier ? *earlier : index.producer(node->input(0));
    std::ranges::replace(producer->outputs, node->input(0), node->output());
    add_sources(*producer, *node);
    mark_erased(*node);
  }
  erase_marked_nodes(model);
}

class QdqWriter {
 public:
  QdqWriter(Model& model, const Plan& plan) : model_(model), plan_(plan) {
    const Index index(model.graph);
    for (const Node* node : index.nodes()) {
      const NodePlan& decision = plan.of(*node);
      if (!decision.writes_codes) continue;
      for (const std::string& name : node->outputs) {
        if (gets_pair(name)) only_codes_.insert(name);
      }
      if (decision.execution == Execution::reread)
        codes_[node->output()] = codes(node->input(decision.coded_inputs.front()));
    }
  }

  void write(Graph& graph) {
    nodes_.clear();
    dequantized_.clear();
    returned_.clear();
    constants_.start_graph();
    for (const Port& port : graph.outputs) returned_.insert(port.name);
    for (const Port& port : graph.inputs) {
      if (gets_pair(port.name)) quantize(port.name, port.name);
    }
    for (Node& node : graph.nodes) write(std::move(node));
    graph.nodes = std::move(nodes_);
  }

 private:
  bool gets_pair(const std::string& tensor) const {
    const ActivationPlan* activation = lookup(plan_.activations, tensor);
    return activation && !activation->preexisting &&
           (!activation->is_fused_away || plan_.layout.writes_fused_pairs);
  }

  const std::string& codes(const std::string& tensor) {
    std::string& name = codes_[tensor];
    const bool is_qlinear = plan_.layout.format == Format::qlinear;
    if (name.empty())
      name =
          model_.tensor_names.fresh(tensor, is_qlinear ? "_quantized" : "_QuantizeLinear_Output");
    return name;
  }

  void add_pair_node(const std::string& op, const std::string& tensor, const std::string& input,
                     const std::string& output) {
    const ActivationPlan& activation = plan_.activations.at(tensor);
    Parameters& parameters = parameters_[activation.owner + fingerprint(activation.encoding)];
    if (parameters.scale.empty())
      parameters = add_parameters(model_, activation.owner, activation.encoding);
    nodes_.push_back({.op = op,
                      .inputs = {input, parameters.scale, parameters.zero_point},
                      .outputs = {output},
                      .name = model_.node_names.fresh(tensor, "_" + op)});
  }

  void quantize(const std::string& tensor, const std::string& real) {
    add_pair_node("QuantizeLinear", tensor, real, codes(tensor));
  }

  /// One per graph, since a runtime fuses only within one; and only when asked for, since an unused
  /// one blocks its layout pass.
  const std::string& dequantized(const std::string& tensor) {
    std::string& name = dequantized_[tensor];
    if (name.empty()) {
      const bool stands_in = returned_.contains(tensor) && only_codes_.contains(tensor);
      name = stands_in ? tensor : model_.tensor_names.fresh(tensor, "_DequantizeLinear_Output");
      add_pair_node("DequantizeLinear", tensor, codes(tensor), name);
      model_.types[name] = model_.type_of(tensor);
    }
    return name;
  }

  std::string read_constant(const std::string& name, const Encoding& encoding, Restore restore) {
    if (restore == Restore::at_load) return constants_.restored_at_load(name, encoding, nodes_);
    if (plan_.layout.weight_pairs && encoding.codes.type != DataType::int32)
      return constants_.through_pair(name, encoding, nodes_);
    return constants_.dequantized(name, encoding, nodes_);
  }

  void connect_inputs(Node& node, const NodePlan& decision) {
    for (size_t slot = 0; slot < node.inputs.size(); ++slot) {
      std::string& name = node.inputs[slot];
      if (const Encoding* encoding = lookup(decision.constants, slot)) {
        name = read_constant(name, *encoding, decision.restore);
      } else if (const Encoding* other = lookup(decision.converted_inputs, slot)) {
        const std::string real = gets_pair(name) ? dequantized(name) : name;
        name = append_pair(model_, name + "_converted", real, {}, *other, nodes_);
      } else if (only_codes_.contains(name)) {
        // An integer kernel writes no float tensor, so float readers get the dequantized one too.
        name = node.is_any({"Shape", "Size"}) ? codes(name) : dequantized(name);
      } else if (gets_pair(name) && std::ranges::contains(decision.coded_inputs, slot)) {
        name = dequantized(name);
      }
    }
  }

  void write(Node node) {
    const NodePlan& decision = plan_.of(node);
    const std::vector<std::string> outputs = node.outputs;
    if (decision.restore == Restore::after_gather) {
      constants_.gather_rows(std::move(node), decision.constants.at(0), nodes_);
      if (gets_pair(outputs[0])) quantize(outputs[0], outputs[0]);
    } else if (decision.execution != Execution::reread) {
      connect_inputs(node, decision);
      for (std::string& name : node.outputs) {
        if (returned_.contains(name) && only_codes_.contains(name))
          name = model_.tensor_names.fresh(name, "_QuantizeLinear_Input");
      }
      const std::vector<std::string> written = node.outputs;
      nodes_.push_back(std::move(node));
      for (size_t i = 0; i < outputs.size(); ++i) {
        if (gets_pair(outputs[i])) quantize(outputs[i], written[i]);
      }
    }
    for (const std::string& name : outputs) {
      if (returned_.contains(name) && only_codes_.contains(name)) dequantized(name);
    }
  }

  Model& model_;
  const Plan& plan_;
  ConstantWriter constants_{model_, plan_};
  NameSet only_codes_;  // Written by an integer kernel.
  NameMap<std::string> codes_;
  // By owner and encoding: the two sides of a clamp have one owner, but may differ.
  NameMap<Parameters> parameters_;
  // For the graph being written:
  std::vector<Node> nodes_;
  NameMap<std::string> dequantized_;
  NameSet returned_;
};

}  // namespace

void write_pairs(Model& model, const Plan& plan) {
  remove_folded_clamps(model, plan);
  QdqWriter writer(model, plan);
  for_each_graph(model.graph, [&](Graph& graph) { writer.write(graph); });
}

}  // namespace onnxq
