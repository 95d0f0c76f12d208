// The inputs of the com.microsoft operators are as in ONNX Runtime's docs/ContribOperators.md.
#include <fmt/format.h>

#include "emit/constant_writer.h"
#include "emit/kernel_nodes.h"
#include "emit/passes.h"
#include "graph/edit.h"
#include "graph/layer.h"

namespace onnxq {
namespace {

/// A matrix of codes as MatMulNBits reads it: unsigned, two to a byte if they have 4 bits, and each
/// row padded to a multiple of `multiple` codes.
Tensor pack_rows(const Tensor& codes, DataType type, int64_t multiple) {
  const int bits = bit_width(type);
  const int32_t lowest = full_range(type).lowest;
  const int64_t columns = codes.shape[1];
  const int64_t padded = (columns + multiple - 1) / multiple * multiple;
  std::vector<uint8_t> bytes(codes.shape[0] * padded * bits / 8);
  const std::span<const std::byte> from = codes.bytes();
  const auto unsigned_code = [&](int64_t at) {
    return (std::to_integer<int>(from[at]) - lowest) & ((1 << bits) - 1);
  };
  for (int64_t row = 0; row < codes.shape[0]; ++row) {
    uint8_t* to = &bytes[row * padded * bits / 8];
    for (int64_t i = 0; i < columns && bits == 8; ++i) to[i] = unsigned_code(row * columns + i);
    for (int64_t i = 0; i < columns && bits == 4; ++i)
      to[i >> 1] |= unsigned_code(row * columns + i) << (4 * (i & 1));
  }
  return make_vector(std::move(bytes));
}

class KernelWriter {
 public:
  KernelWriter(Model& model, const Plan& plan) : model_(model), plan_(plan) {}

  void write(Graph& graph) {
    nodes_.clear();
    measured_.clear();
    measured_rows_.clear();
    for (Node& node : graph.nodes) {
      const NodePlan& decision = plan_.of(node);
      if (decision.restore != Restore::in_kernel) {
        nodes_.push_back(std::move(node));
      } else if (is_weighted(node)) {
        write_product(node, decision);
      } else {
        Node kernel = node.is("LSTM")          ? lstm(node, decision)
                      : node.is("Gather")      ? block_lookup(node, decision.constants.at(0))
                      : node.op == "MoE"       ? experts(node, decision)
                      : node.op == "Attention" ? attention(node, decision)
                                               : embeddings(node, decision);
        move_to_contrib_domain(model_, kernel);
        nodes_.push_back(std::move(kernel));
      }
    }
    graph.nodes = std::move(nodes_);
  }

 private:
  /// One DynamicQuantizeLinear serves all the products of a tensor.
  const Coded& measured(const std::string& name) {
    Coded& coded = measured_[name];
    if (!coded.codes.empty()) return coded;
    NameTable& names = model_.tensor_names;
    coded = {names.fresh(name, "_quantized"), names.fresh(name, "_scale"),
             names.fresh(name, "_zero_point")};
    nodes_.push_back({.op = "DynamicQuantizeLinear",
                      .inputs = {name},
                      .outputs = {coded.codes, coded.scale, coded.zero_point},
                      .name = model_.node_names.fresh(name, "_QuantizeLinear")});
    return coded;
  }

  const CodedRows& measured_rows(const std::string& name) {
    CodedRows& rows = measured_rows_[name];
    if (rows.peaks.empty()) rows = append_row_codes(model_, name, nodes_);
    return rows;
  }

  /// A weight is stored once for each way in which kernels read it.
  Coded& stored(const Node& node, size_t slot) {
    return stored_[{node.input(slot), node.op, node.attribute<int64_t>("transB", 0)}];
  }

  Coded store_bytes(const Node& node, size_t slot, const NodePlan& decision, bool transposes) {
    const Encoding* encoding = lookup(decision.constants, slot);
    if (!encoding) return {};
    Coded& coded = stored(node, slot);
    if (!coded.codes.empty()) return coded;
    const std::string& name = node.input(slot);
    const Tensor codes = plan_.codes_of(model_, name, *encoding);
    const Parameters parameters = add_parameters(model_, name, *encoding);
    return coded = {
               add_constant(model_, name, "_quantized", transposes ? transposed(codes) : codes),
               parameters.scale, parameters.zero_point};
  }

  /// Without zero points, the kernels take the middle code. The scales stay float32: behind a Cast
  /// that is not folded, ONNX Runtime would pack the weights wrongly.
  Coded store_blocks(const std::string& name, const Encoding& encoding) {
    const std::string* tied = lookup(tied_weights_, name);
    const bool is_transposed = encoding.axis == 0;
    // A table and its transpose have the same blocks if each is cut along the other's other axis.
    const bool is_source = !tied || *tied == name;
    Coded& coded = blocks_[(tied ? *tied : name) + fmt::format(" {} {}", is_transposed == is_source,
                                                               type_name(encoding.codes.type))];
    if (!coded.codes.empty()) return coded;
    const Tensor weight = *model_.constant(name);
    const Shape blocks = parameter_shape(weight.shape, encoding);
    const auto by_rows = [&](const Tensor& tensor) {
      return is_transposed ? transposed(tensor) : tensor;
    };
    const DataType type = encoding.codes.type;
    const Tensor codes = by_rows(plan_.codes_of(model_, name, encoding));
    const Tensor scales = by_rows(make_tensor(blocks, encoding.scales));
    const Shape blobs{scales.shape[0], scales.shape[1], encoding.block_size * bit_width(type) / 8};
    coded = {add_constant(model_, name, "_quantized",
                          reshaped(pack_rows(codes, type, encoding.block_size), blobs)),
             add_constant(model_, name, "_scale", reshaped(scales, {std::ssize(encoding.scales)}))};
    if (type != DataType::int8 || std::ranges::any_of(encoding.zero_points, std::identity())) {
      const Tensor zero_points =
          by_rows(convert(make_tensor(blocks, encoding.zero_points), codes.type));
      coded.zero_point = add_constant(model_, name, "_zero_point",
                                      pack_rows(zero_points, type, 8 / bit_width(type)));
    }
    return coded;
  }

  void append_block_product(const Node& node, const Encoding& encoding, const std::string& output) {
    const Layer layer = *as_layer(model_, node);
    const Coded weight = store_blocks(node.input(1), encoding);
    Node kernel =
        as_kernel(model_, node, "MatMulNBits", {node.input(0), weight.codes, weight.scale});
    if (!weight.zero_point.empty()) kernel.inputs.push_back(weight.zero_point);
    kernel.outputs = {output};
    // Level 4 multiplies in 8 bits, with a scale for each block of the input.
    kernel.attributes = {{"K", static_cast<int64_t>(layer.in_channels)},
                         {"N", static_cast<int64_t>(layer.out_channels)},
                         {"bits", int64_t{bit_width(encoding.codes.type)}},
                         {"block_size", encoding.block_size},
                         {"accuracy_level", int64_t{4}}};
    move_to_contrib_domain(model_, kernel);
    model_.types[output] = model_.type_of(node.output());
    nodes_.push_back(std::move(kernel));
  }

  /// For a table whose blocks a product reads too. The runtime folds the Reshapes when it loads.
  Node block_lookup(const Node& node, const Encoding& encoding) {
    const Coded table = store_blocks(node.input(0), encoding);
    const std::string rows =
        add_constant(model_, node.input(0), "_rows",
                     make_vector<int64_t>({model_.constant(node.input(0))->shape[0], -1}));
    const std::string codes =
        append_node(model_, nodes_, "Reshape", {table.codes, rows}, table.codes + "_by_row");
    const std::string scales =
        append_node(model_, nodes_, "Reshape", {table.scale, rows}, table.scale + "_by_row");
    Node kernel = as_kernel(model_, node, "GatherBlockQuantized", {codes, node.input(1), scales});
    kernel.attributes = {{"bits", int64_t{8}},
                         {"block_size", encoding.block_size},
                         {"gather_axis", int64_t{0}},
                         {"quantize_axis", int64_t{1}}};
    return kernel;
  }

  void write_product(const Node& node, const NodePlan& decision) {
    const std::string& bias = node.input(2);
    const std::string product =
        bias.empty() ? node.output() : model_.tensor_names.fresh(node.output(), "_product");
    if (decision.execution == Execution::dynamic) {
      const Coded weight =
          store_bytes(node, 1, decision, node.attribute<int64_t>("transB", 0) != 0);
      if (decision.scales_rows) {
        append_row_product(model_, node, measured_rows(node.input(0)), weight, product, nodes_);
      } else {
        append_integer_product(model_, node, measured(node.input(0)), weight, product, nodes_);
      }
    } else {
      append_block_product(node, decision.constants.at(1), product);
    }
    if (!bias.empty()) nodes_.push_back(make_node(model_, "Add", {product, bias}, node.output()));
  }

  Node lstm(const Node& node, const NodePlan& decision) {
    std::vector<std::string> inputs = node.inputs;
    inputs.resize(8);
    for (const size_t slot : {1, 2}) {
      const Coded weight = store_bytes(node, slot, decision, /*transposes=*/true);
      inputs[slot] = weight.codes;
      // The kernel wants parameters for each direction, which here share theirs.
      const int64_t directions = model_.constant(weight.codes)->shape[0];
      for (const std::string& name : {weight.scale, weight.zero_point}) {
        const Tensor one = *model_.constant(name);
        Shape shape = one.shape;
        shape.insert(shape.begin(), directions);
        const TensorBuffer all = allocate_tensor(one.type, shape);
        for (size_t i = 0; i < all.bytes.size(); ++i)
          all.bytes[i] = one.bytes()[i % one.bytes().size()];
        inputs.push_back(add_constant(model_, name, "s", all.tensor));
      }
    }
    Node kernel = as_kernel(model_, node, "DynamicQuantizeLSTM", inputs);
    kernel.attributes.erase("layout");
    return kernel;
  }

  /// The kernel takes the middle code for zero, and each bias after its weight's scales.
  Node experts(const Node& node, const NodePlan& decision) {
    std::vector<std::string> inputs{node.input(0), node.input(1)};
    for (const auto& [slot, encoding] : decision.constants) {
      const std::string& name = node.input(slot);
      const Shape shape = model_.constant(name)->shape;
      const Tensor bytes = pack_rows(
          reshaped(plan_.codes_of(model_, name, encoding), {shape[0] * shape[1], shape[2]}),
          encoding.codes.type, encoding.block_size);
      const int64_t row_bytes = shape[2] * bit_width(encoding.codes.type) / 8;
      inputs.insert(inputs.end(),
                    {add_constant(model_, name, "_quantized",
                                  reshaped(bytes, {shape[0], shape[1], row_bytes})),
                     add_constant(model_, name, "_scale",
                                  make_tensor(parameter_shape(shape, encoding), encoding.scales)),
                     node.input(slot + 1)});
    }
    const Encoding& first = decision.constants.begin()->second;
    Node kernel = as_kernel(model_, node, "QMoE", inputs);
    kernel.attributes["expert_weight_bits"] = int64_t{bit_width(first.codes.type)};
    kernel.attributes["block_size"] = first.block_size;
    // Without it, 4 bits are slower than float.
    if (bit_width(first.codes.type) == 4) kernel.attributes["accuracy_level"] = int64_t{4};
    return kernel;
  }

  Node attention(const Node& node, const NodePlan& decision) {
    const Coded weight = store_bytes(node, 1, decision, /*transposes=*/false);
    const Coded input = measured(node.input(0));
    Node kernel = as_kernel(model_, node, "QAttention",
                            {input.codes, weight.codes, node.input(2), input.scale, weight.scale,
                             node.input(3), input.zero_point, weight.zero_point, node.input(4)});
    kernel.attributes.erase("rotary_embedding_dim");
    return kernel;
  }

  Node embeddings(const Node& node, const NodePlan& decision) {
    constexpr size_t kFirst = 2;
    constexpr size_t kCount = 5;
    constexpr size_t kFirstScale = 8;
    std::vector<std::string> inputs = node.inputs;
    inputs.resize(kFirstScale + 2 * kCount);
    for (size_t i = 0; i < kCount; ++i) {
      const Coded table = store_bytes(node, kFirst + i, decision, /*transposes=*/false);
      inputs[kFirst + i] = table.codes;
      inputs[kFirstScale + i] = table.scale;
      inputs[kFirstScale + kCount + i] = table.zero_point;
    }
    Node kernel = as_kernel(model_, node, "QEmbedLayerNormalization", inputs);
    kernel.attributes.erase("mask_index_type");
    kernel.outputs.resize(2);
    if (kernel.outputs[1].empty()) kernel.outputs[1] = model_.tensor_names.fresh("mask_index");
    return kernel;
  }

  Model& model_;
  const Plan& plan_;
  std::map<std::tuple<std::string, std::string, int64_t>, Coded> stored_;
  NameMap<std::string> tied_weights_ = tied_weights(model_);
  NameMap<Coded> blocks_;
  // For the graph being written:
  std::vector<Node> nodes_;
  NameMap<Coded> measured_;
  NameMap<CodedRows> measured_rows_;
};

}  // namespace

void write_weight_kernels(Model& model, const Plan& plan) {
  KernelWriter writer(model, plan);
  for_each_graph(model.graph, [&](Graph& graph) { writer.write(graph); });
}

}  // namespace onnxq
