#include "emit/constant_writer.h"

#include <fmt/format.h>

#include "graph/edit.h"

namespace onnxq {
namespace {

std::string fingerprint(const Encoding& encoding) {
  std::string key =
      fmt::format("|{} {} {} {}|", static_cast<int>(encoding.codes.type), encoding.codes.highest,
                  encoding.axis.value_or(-1), encoding.zero_point());
  return key.append(reinterpret_cast<const char*>(encoding.scales.data()),
                    encoding.scales.size() * sizeof(float));
}

}  // namespace

Parameters add_parameters(Model& model, const std::string& stem, const Encoding& encoding) {
  const Shape shape = encoding.axis ? Shape{std::ssize(encoding.scales)} : Shape{};
  Parameters parameters{add_constant(model, stem, "_scale", make_tensor(shape, encoding.scales))};
  if (encoding.codes.type != DataType::int32) {
    parameters.zero_point =
        add_constant(model, stem, "_zero_point",
                     convert(make_tensor(shape, encoding.zero_points), encoding.codes.type));
  }
  return parameters;
}

const ConstantWriter::Stored& ConstantWriter::store(const std::string& name,
                                                    const Encoding& encoding) {
  Stored& stored = stored_[name + fingerprint(encoding)];
  if (stored.codes.empty()) {
    stored.codes =
        add_constant(model_, name, "_quantized", quantize(*model_.constant(name), encoding));
    stored.parameters = add_parameters(
        model_, encoding.codes.type == DataType::int32 ? stored.codes : name, encoding);
  }
  return stored;
}

std::string ConstantWriter::dequantized(const std::string& name, const Encoding& encoding,
                                        std::vector<Node>& nodes) {
  const Stored& stored = store(name, encoding);
  std::string& reading = readings_[{stored.codes, false}];
  if (!reading.empty()) return reading;
  reading = model_.tensor_names.fresh(name, "_DequantizeLinear_Output");
  Node node{.op = "DequantizeLinear",
            .inputs = {stored.codes, stored.parameters.scale},
            .outputs = {reading},
            .name = model_.node_names.fresh(name, "_DequantizeLinear")};
  if (!stored.parameters.zero_point.empty()) node.inputs.push_back(stored.parameters.zero_point);
  if (encoding.axis) node.attributes["axis"] = int64_t{*encoding.axis};
  nodes.push_back(std::move(node));
  return reading;
}

std::string ConstantWriter::restored_at_load(const std::string& name, const Encoding& encoding,
                                             std::vector<Node>& nodes) {
  const Stored& stored = store(name, encoding);
  std::string& reading = readings_[{stored.codes, true}];
  if (!reading.empty()) return reading;
  const std::string codes = cast_to_float(stored.codes, name, nodes);
  return reading = append_node(model_, nodes, "Mul", {codes, add_steps(name, encoding)},
                               name + "_restored");
}

void ConstantWriter::gather_rows(Node gather, const Encoding& encoding, std::vector<Node>& nodes) {
  const std::string table = gather.input(0);
  const std::string output = gather.output();
  const std::string steps = append_node(
      model_, nodes, "Gather", {add_steps(table, encoding), gather.input(1)}, output + "_step");
  gather.inputs[0] = store(table, encoding).codes;
  const std::string codes = gather.outputs[0] = model_.tensor_names.fresh(output, "_codes");
  nodes.push_back(std::move(gather));
  const std::string reals = cast_to_float(codes, output, nodes);
  nodes.push_back(make_node(model_, "Mul", {reals, steps}, output));
}

std::string ConstantWriter::add_steps(const std::string& name, const Encoding& encoding) {
  Shape shape(model_.constant(name)->rank() - encoding.axis.value_or(0), 1);
  if (encoding.axis) shape.front() = std::ssize(encoding.scales);
  return add_constant(model_, name, "_step", make_tensor(shape, encoding.scales));
}

std::string ConstantWriter::cast_to_float(const std::string& codes, const std::string& stem,
                                          std::vector<Node>& nodes) {
  std::string reals = append_node(model_, nodes, "Cast", {codes}, stem + "_steps");
  nodes.back().attributes["to"] = static_cast<int64_t>(DataType::float32);
  return reals;
}

}  // namespace onnxq
