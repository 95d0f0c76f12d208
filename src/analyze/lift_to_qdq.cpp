// The inputs of the com.microsoft operators are as in ONNX Runtime's docs/ContribOperators.md.
#include "analyze/lift_to_qdq.h"

#include "analyze/model_form.h"
#include "emit/kernel_nodes.h"
#include "graph/edit.h"
#include "graph/flow.h"
#include "graph/index.h"
#include "numerics/encoding.h"
#include "plan/qdq_nodes.h"
#include "prepare/rewrites.h"

namespace onnxq {
namespace {

std::string without_suffix(const std::string& name, std::string_view suffix) {
  return name.ends_with(suffix) ? name.substr(0, name.size() - suffix.size()) : name;
}

/// The first `columns` codes of each of the `rows` that `bytes` packs, low bits first.
Tensor unpack_rows(const Tensor& bytes, int64_t rows, int64_t columns, int64_t bits) {
  const std::span<const uint8_t> packed = bytes.values<uint8_t>();
  const int64_t stride = std::ssize(packed) / rows;
  std::vector<uint8_t> codes(rows * columns);
  for (int64_t i = 0; i < rows * columns; ++i) {
    const int64_t bit = i % columns * bits;
    codes[i] = packed[i / columns * stride + bit / 8] >> bit % 8 & ((1 << bits) - 1);
  }
  return make_tensor({rows, columns}, std::move(codes));
}

class Lifter {
 public:
  Lifter(Model& model, const Model& original)
      : model_(model), before_(model.graph), index_(before_), original_index_(original.graph) {}

  void lift(Graph& graph) {
    nodes_.clear();
    dequantized_.clear();
    for (Node& node : graph.nodes) {
      if (!lift(node)) nodes_.push_back(std::move(node));
    }
    graph.nodes = std::move(nodes_);
  }

  /// They may take the names of the packed codes, so they wait until those have been read.
  NameMap<Tensor> unpacked_codes;
  bool has_row_blocks = false;

 private:
  static Coded coded_at(const Node& node, size_t slot) {
    return {node.input(slot), node.input(slot + 1), node.input(slot + 2)};
  }

  void append_step(const char* op, const std::string& input, const Coded& parameters,
                   std::string output) {
    nodes_.push_back({.op = op,
                      .inputs = {input, parameters.scale, parameters.zero_point},
                      .outputs = {output},
                      .name = model_.node_names.fresh(output, std::string("_") + op)});
    if (parameters.zero_point.empty()) nodes_.back().inputs.pop_back();
  }

  std::string dequantize(Coded coded, int64_t axis = 0) {
    std::string& real = dequantized_[coded.codes + "|" + coded.scale + "|" + coded.zero_point];
    if (!real.empty()) return real;
    const std::string stem = without_suffix(coded.codes, "_quantized");
    if (const Node* measurer = index_.producer(coded.codes);
        measurer && measurer->is("DynamicQuantizeLinear")) {
      coded.codes = model_.tensor_names.fresh(stem, "_QuantizeLinear_Output");
      append_step("QuantizeLinear", measurer->input(0), coded, coded.codes);
    }
    // Codes that are read with another tensor's scale stand for that tensor.
    const Coded* written = lookup(written_with_, coded.codes);
    const bool is_reread = written && written->scale != coded.scale;
    real = model_.tensor_names.fresh(is_reread ? without_suffix(coded.scale, "_scale") : stem,
                                     "_DequantizeLinear_Output");
    append_step("DequantizeLinear", coded.codes, coded, real);
    nodes_.back().attributes["axis"] = axis;
    return real;
  }

  /// Appends `node` as the float operator `op`, followed by a Q if `result` has a scale.
  void finish(Node node, std::string op, std::vector<std::string> inputs, const Coded& result) {
    node.op = std::move(op);
    if (!is_one_of(node.op, {"Attention", "EmbedLayerNormalization"})) node.domain.clear();
    node.inputs = std::move(inputs);
    while (node.inputs.back().empty()) node.inputs.pop_back();
    for (std::string& source : node.sources) source = without_suffix(source, "_quant");
    // ONNX Runtime's quantizer adds this when it turns a Gemm into a MatMul.
    if (node.op == "Gemm") node.sources[0] = without_suffix(node.sources[0], "_MatMul");
    for (const char* key : {"channels_last", "opset"}) node.attributes.erase(key);
    const std::vector<std::string> codes = node.outputs;
    if (!result.scale.empty()) {
      for (std::string& name : node.outputs) {
        const std::string stem = without_suffix(name, "_quantized");
        const bool is_taken = index_.graph_of(stem) != nullptr;
        name = is_taken ? model_.tensor_names.fresh(stem, "_QuantizeLinear_Input") : stem;
        model_.tensor_names.reserve(name);
      }
    }
    const std::vector<std::string> reals = nodes_.emplace_back(std::move(node)).outputs;
    for (size_t i = 0; i < codes.size() && !result.scale.empty(); ++i) {
      append_step("QuantizeLinear", reals[i], result, codes[i]);
      written_with_[codes[i]] = result;
    }
  }

  std::string dequantize_bias(const std::string& bias, const Coded& input, const Coded& weight) {
    const std::optional<float> input_scale = model_.scalar(input.scale);
    const Tensor* weight_scales = model_.float_constant(weight.scale);
    if (bias.empty()) return "";
    if (!input_scale || !weight_scales) {
      return dequantize(
          {bias, append_node(model_, nodes_, "Mul", {input.scale, weight.scale}, bias + "_scale")});
    }
    std::vector<float> scales(std::from_range, weight_scales->values<float>());
    for (float& scale : scales) scale *= *input_scale;
    return dequantize({bias, add_constant(model_, bias, "_scale",
                                          make_tensor(weight_scales->shape, std::move(scales)))});
  }

  void lift_qlinear(const Node& node) {
    const bool is_gemm = node.op == "QGemm";
    const std::string op = node.op.substr(is_gemm ? 1 : std::string_view("QLinear").size());
    const bool is_layer = is_one_of(op, {"Conv", "Gemm", "MatMul"});
    const size_t first = op == "Concat" ? 2 : op == "Where" ? 1 : 0;
    const size_t operands = op == "Concat" ? node.inputs.size() / 3
                            : is_layer || is_one_of(op, {"Add", "Mul", "Where"}) ? 2
                                                                                 : 1;
    std::vector<std::string> inputs;
    if (op == "Where") inputs.push_back(node.input(0));
    const int64_t axis = op == "Conv" || node.attribute<int64_t>("transB", 0) != 0 ? 0 : -1;
    for (size_t i = 0; i < operands; ++i)
      inputs.push_back(dequantize(coded_at(node, first + 3 * i), axis));
    if (is_layer)
      inputs.push_back(
          dequantize_bias(node.input(is_gemm ? 6 : 8), coded_at(node, 0), coded_at(node, 3)));
    const size_t result = op == "Concat" ? 0 : first + 3 * operands + (is_gemm ? 1 : 0);
    finish(node, op, std::move(inputs), {"", node.input(result), node.input(result + 1)});
  }

  /// Kernels take a weight as [inputs, outputs], whichever way a Gemm had it.
  bool was_transposed(const std::string& codes) const {
    const std::string stem = without_suffix(without_suffix(codes, "_quantized"), "_Transposed");
    return std::ranges::any_of(
        original_index_.consumers(user_name(model_, stem)), [](const Node* reader) {
          return reader->is("Gemm") && reader->attribute<int64_t>("transB", 0) != 0;
        });
  }

  /// `scaling` is the Mul that ends MatMulInteger or ConvInteger, Cast and Mul.
  bool lift_integer_product(const Node& scaling) {
    const Node* cast = index_.producer(scaling.input(0));
    const Node* product = cast && cast->is("Cast") ? index_.producer(cast->input(0)) : nullptr;
    const Node* scales = index_.producer(scaling.input(1));
    if (!product || !product->is_any({"ConvInteger", "MatMulInteger"}) || !scales ||
        !scales->is("Mul"))
      return false;
    Node node = *product;
    node.outputs = scaling.outputs;
    node.name = model_.node_names.fresh(node.name);
    lift_product(node, dequantize({product->input(0), scales->input(0), product->input(2)}),
                 {product->input(1), scales->input(1), product->input(3)});
    return true;
  }

  /// `scaling` gives each row of a product its scale back. The input gets a pair with one block for
  /// each row.
  bool lift_row_product(const Node& scaling) {
    const Node* product = index_.producer(scaling.input(0));
    const Node* rounding = product ? index_.producer(product->input(0)) : nullptr;
    if (!rounding || !rounds_rows(index_, *rounding) || !model_.constant(product->input(1)))
      return false;
    const Coded weight{product->input(1), product->input(3), product->input(5)};
    const std::string& input = index_.producer(rounding->input(0))->input(0);
    std::string& real = dequantized_[rounding->output()];
    if (real.empty()) {
      const Coded rows{model_.tensor_names.fresh(input, "_QuantizeLinear_Output"),
                       append_node(model_, nodes_, "Mul", {scaling.input(1), rounding->input(1)},
                                   input + "_step")};
      const int64_t width =
          model_.constant(weight.codes)->shape.at(transposed_.contains(weight.codes) ? 1 : 0);
      real = model_.tensor_names.fresh(input, "_DequantizeLinear_Output");
      append_step("QuantizeLinear", input, rows, rows.codes);
      nodes_.back().attributes = {{"axis", int64_t{-1}},
                                  {"block_size", width},
                                  {"output_dtype", static_cast<int64_t>(DataType::int8)}};
      append_step("DequantizeLinear", rows.codes, rows, real);
      nodes_.back().attributes = {{"axis", int64_t{-1}}, {"block_size", width}};
      has_row_blocks = true;
    }
    Node node = *product;
    node.outputs = scaling.outputs;
    node.name = model_.node_names.fresh(node.name);
    lift_product(node, std::string(real), weight);
    return true;
  }

  void lift_product(Node node, const std::string& input, const Coded& weight) {
    const bool convolves = node.is("ConvInteger");
    const bool is_gemm = !convolves && model_.rank_of(weight.codes) == 2 &&
                         model_.constant(weight.codes) && was_transposed(weight.codes);
    if (is_gemm) {
      if (transposed_.insert(weight.codes).second)
        model_.constants[weight.codes] = transposed(*model_.constant(weight.codes));
      node.attributes["transB"] = int64_t{1};
    }
    finish(node,
           convolves ? "Conv"
           : is_gemm ? "Gemm"
                     : "MatMul",
           {input, dequantize(weight, convolves || is_gemm ? 0 : -1)}, {});
  }

  /// The elements of a constant, or of a Reshape of one, in the constant's shape.
  const Tensor* constant_behind(const std::string& name) const {
    const Node* step = index_.producer(name);
    return model_.constant(step && step->is("Reshape") ? step->input(0) : name);
  }

  /// For a table of bytes in blocks along its rows, around the middle code.
  bool lift_block_lookup(Node node) {
    const Tensor* codes = constant_behind(node.input(0));
    const Tensor* scales = constant_behind(node.input(2));
    const auto block_size = node.attribute<int64_t>("block_size", 0);
    if (!codes || !scales || codes->type != DataType::uint8 || codes->rank() < 2 ||
        node.attribute<int64_t>("bits", 4) != 8 || !node.input(3).empty() || codes->size() == 0 ||
        std::cmp_not_equal(codes->size(), scales->size() * block_size))
      return false;
    const int64_t rows = codes->shape[0];
    const Shape blocks{rows, static_cast<int64_t>(scales->size()) / rows};
    const auto is_lookup = [&](const Node* reader) {
      return reader->is("Gather") && reader->name == user_name(node);
    };
    const auto original = std::ranges::find_if(original_index_.nodes(), is_lookup);
    const std::string stem =
        original == original_index_.nodes().end() ? node.input(0) : (*original)->input(0);
    const Coded table{stem + "_quantized",
                      add_constant(model_, stem, "_block_scale", reshaped(*scales, blocks)),
                      add_constant(model_, stem, "_block_zero",
                                   make_tensor(blocks, std::vector<uint8_t>(scales->size(), 128)))};
    unpacked_codes[table.codes] = reshaped(*codes, {rows, blocks[1] * block_size});
    const std::string real = dequantize(table, 1);
    nodes_.back().attributes["block_size"] = block_size;
    node.attributes.clear();
    finish(node, "Gather", {real, node.input(1)}, {});
    return true;
  }

  bool lift_blocks(Node node) {
    const auto rows = node.attribute<int64_t>("N", 0);
    const auto columns = node.attribute<int64_t>("K", 0);
    const auto bits = node.attribute<int64_t>("bits", 4);
    const auto block_size = node.attribute<int64_t>("block_size", 0);
    const Tensor* codes = model_.constant(node.input(1));
    const Tensor* scales = model_.constant(node.input(2));
    const Tensor* zeros = model_.constant(node.input(3));
    if (rows < 1 || columns < 1 || block_size < 1 || (bits != 2 && bits != 4 && bits != 8))
      return false;
    const int64_t blocks = (columns + block_size - 1) / block_size;
    const auto holds = [&](const Tensor* tensor, int64_t count) {
      return tensor && tensor->type == DataType::uint8 &&
             std::cmp_greater_equal(tensor->size() / rows, (count * bits + 7) / 8);
    };
    if (!holds(codes, columns) || !scales || std::cmp_not_equal(scales->size(), rows * blocks) ||
        !(node.input(3).empty() || holds(zeros, blocks)) || !node.input(4).empty())
      return false;
    const bool is_gemm = was_transposed(node.input(1));
    const auto oriented = [&](const Tensor& tensor) {
      return is_gemm ? tensor : transposed(tensor);
    };
    const auto stored = [&](const Tensor& tensor) {
      return packed(oriented(tensor), bits == 8 ? DataType::uint8 : DataType::uint4);
    };
    const Tensor middle =
        make_tensor({rows, blocks}, std::vector<uint8_t>(rows * blocks, 1 << (bits - 1)));
    // ONNX Runtime's quantizer calls the codes `NAME_Q4`.
    const std::string stem =
        without_suffix(without_suffix(without_suffix(node.input(1), "_quantized"), "_Q4"), "_Q8");
    Coded& weight = unpacked_[node.input(1)];
    if (weight.codes.empty()) {
      weight = {
          // A tied table has taken that name, for the same codes the other way round.
          unpacked_codes.contains(stem + "_quantized")
              ? model_.tensor_names.fresh(stem, "_quantized")
              : stem + "_quantized",
          add_constant(model_, stem, "_block_scale", oriented(reshaped(*scales, {rows, blocks}))),
          add_constant(model_, stem, "_block_zero",
                       stored(zeros ? unpack_rows(*zeros, rows, blocks, bits) : middle))};
      unpacked_codes[weight.codes] = stored(unpack_rows(*codes, rows, columns, bits));
    }
    const std::string real = dequantize(weight, is_gemm ? 1 : 0);
    if (nodes_.back().output() == real) nodes_.back().attributes["block_size"] = block_size;
    const std::string bias = node.input(5);
    const std::string output = node.output();
    if (!bias.empty()) node.outputs[0] = model_.tensor_names.fresh(output, "_product");
    node.attributes.clear();
    if (is_gemm) node.attributes["transB"] = int64_t{1};
    for (std::string& source : node.sources)
      source = without_suffix(without_suffix(source, "_Q4"), "_Q8");
    finish(node, is_gemm ? "Gemm" : "MatMul", {node.input(0), real}, {});
    if (!bias.empty()) nodes_.push_back(make_node(model_, "Add", {node.output(), bias}, output));
    return true;
  }

  /// The kernel has each direction's weight transposed, with scales by direction and perhaps by
  /// gate.
  bool lift_lstm(const Node& node) {
    std::vector<std::string> inputs = node.inputs;
    inputs.resize(8);
    for (const size_t slot : {1, 2}) {
      const std::string& codes = node.input(slot);
      const Tensor* scales = model_.constant(node.input(6 + 2 * slot));
      const Tensor* zeros = model_.constant(node.input(7 + 2 * slot));
      if (model_.rank_of(codes) != 3 || !model_.constant(codes) || !scales || !zeros ||
          scales->rank() == 0)
        return false;
      const Shape shape{scales->shape[0], scales->rank() > 1 ? scales->shape[1] : 1, 1};
      const auto broadcast = [&](const Tensor& tensor) {
        return add_constant(model_, codes, "_parameter",
                            reshaped(convert(tensor, DataType::float32), shape));
      };
      if (transposed_.insert(codes).second)
        model_.constants[codes] = transposed(*model_.constant(codes));
      const std::string steps = append_cast_to_float(model_, nodes_, codes, codes + "_steps");
      const std::string centred =
          append_node(model_, nodes_, "Sub", {steps, broadcast(*zeros)}, codes + "_centred");
      inputs[slot] =
          append_node(model_, nodes_, "Mul", {centred, broadcast(*scales)}, codes + "_restored");
    }
    finish(node, "LSTM", std::move(inputs), {});
    return true;
  }

  void lift_embeddings(const Node& node) {
    std::vector<std::string> inputs = node.inputs;
    inputs.resize(8);
    for (size_t slot = 2; slot < 7; ++slot) {
      if (!inputs[slot].empty())
        inputs[slot] = dequantize({inputs[slot], node.input(slot + 6), node.input(slot + 11)});
    }
    finish(node, "EmbedLayerNormalization", std::move(inputs), {});
  }

  /// Returns false if the node stays as it is.
  bool lift(const Node& node) {
    if (is_quantize(node)) written_with_[node.output()] = coded_at(node, 0);
    const Tensor* codes = model_.constant(node.input(0));
    const Coded* moved = lookup(written_with_, node.input(0));
    if (node.op.starts_with("QLinear") || node.op == "QGemm") {
      lift_qlinear(node);
    } else if (node.op == "QAttention") {
      const std::string input = dequantize({node.input(0), node.input(3), node.input(6)});
      finish(node, "Attention",
             {input, dequantize({node.input(1), node.input(4), node.input(7)}, 1), node.input(2),
              node.input(5), node.input(8)},
             {});
    } else if (node.op == "QEmbedLayerNormalization") {
      lift_embeddings(node);
    } else if (node.is("Transpose") && codes && codes->rank() == 2 && bit_width(codes->type) == 8 &&
               !node.attributes.contains("perm")) {
      model_.constants[node.output()] = transposed(*codes);  // Codes that a tied weight shares.
    } else if (moved && (selects_values(node) || node.is_any({"MaxPool", "ReduceMax", "Resize"})) &&
               node.op != "Identity" && (node.is("Split") || node.outputs.size() == 1) &&
               node.output().ends_with("_quantized")) {
      const Coded parameters = *moved;
      std::vector<std::string> inputs = node.inputs;
      inputs[0] = dequantize({node.input(0), parameters.scale, parameters.zero_point});
      finish(node, node.op, std::move(inputs), parameters);
    } else {
      return (node.is("Mul") && (lift_integer_product(node) || lift_row_product(node))) ||
             (node.op == "MatMulNBits" && lift_blocks(node)) ||
             (node.op == "GatherBlockQuantized" && lift_block_lookup(node)) ||
             (node.op == "DynamicQuantizeLSTM" && lift_lstm(node));
    }
    return true;
  }

  Model& model_;
  const Graph before_;
  const Index index_;
  const Index original_index_;
  NameMap<Coded> written_with_;
  NameMap<Coded> unpacked_;
  NameSet transposed_;
  // For the graph being written:
  std::vector<Node> nodes_;
  NameMap<std::string> dequantized_;
};

}  // namespace

Model lift_to_qdq(Model quantized, const Model& original) {
  Lifter lifter(quantized, original);
  for_each_graph(quantized.graph, [&](Graph& graph) { lifter.lift(graph); });
  for (auto& [name, codes] : lifter.unpacked_codes) quantized.constants[name] = std::move(codes);
  remove_dead_code(quantized);
  raise_opset(quantized, lifter.unpacked_codes.empty() && !lifter.has_row_blocks ? kWorkingOpset
                                                                                 : kWideCodesOpset);
  return quantized;
}

}  // namespace onnxq
