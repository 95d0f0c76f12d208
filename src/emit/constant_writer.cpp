#include "emit/constant_writer.h"

#include <fmt/format.h>

#include "graph/edit.h"

namespace onnxq {
namespace {

/// Appends a Q or a DQ, and returns its output.
std::string append_step(Model& model, const std::string& op, const std::string& stem,
                        const std::string& input, const Parameters& parameters,
                        const Encoding& encoding, std::vector<Node>& nodes) {
  Node node{.op = op,
            .inputs = {input, parameters.scale},
            .outputs = {model.tensor_names.fresh(stem, "_" + op + "_Output")},
            .name = model.node_names.fresh(stem, "_" + op)};
  if (!parameters.zero_point.empty()) node.inputs.push_back(parameters.zero_point);
  if (encoding.axis) node.attributes["axis"] = int64_t{*encoding.axis};
  if (encoding.block_size != 0) node.attributes["block_size"] = encoding.block_size;
  return nodes.emplace_back(std::move(node)).output();
}

}  // namespace

std::string fingerprint(const Encoding& encoding) {
  std::string key =
      fmt::format("|{} {} {} {} {}|", static_cast<int>(encoding.codes.type), encoding.codes.lowest,
                  encoding.codes.highest, encoding.axis.value_or(-1), encoding.block_size);
  key.append(reinterpret_cast<const char*>(encoding.scales.data()),
             encoding.scales.size() * sizeof(float));
  return key.append(reinterpret_cast<const char*>(encoding.zero_points.data()),
                    encoding.zero_points.size() * sizeof(int32_t));
}

Parameters add_parameters(Model& model, const std::string& stem, const Encoding& encoding,
                          const Shape& shape) {
  const Shape scales = parameter_shape(shape, encoding);
  const DataType type = encoding.codes.type;
  Parameters parameters{add_constant(model, stem, "_scale", make_tensor(scales, encoding.scales))};
  if (type != DataType::int32) {
    const Tensor codes = convert(make_tensor(scales, encoding.zero_points), unpacked_type(type));
    parameters.zero_point = add_constant(model, stem, "_zero_point", packed(codes, type));
  }
  return parameters;
}

std::string append_pair(Model& model, const std::string& stem, const std::string& real,
                        const Shape& shape, const Encoding& encoding, std::vector<Node>& nodes) {
  const Parameters parameters = add_parameters(model, stem, encoding, shape);
  const std::string codes =
      append_step(model, "QuantizeLinear", stem, real, parameters, encoding, nodes);
  return append_step(model, "DequantizeLinear", stem, codes, parameters, encoding, nodes);
}

const ConstantWriter::Stored& ConstantWriter::store(const std::string& name,
                                                    const Encoding& encoding) {
  Stored& stored = stored_[name + fingerprint(encoding)];
  if (stored.codes.empty()) {
    const Tensor values = *model_.constant(name);
    stored.codes =
        add_constant(model_, name, "_quantized",
                     packed(plan_.codes_of(model_, name, encoding), encoding.codes.type));
    stored.parameters =
        add_parameters(model_, encoding.codes.type == DataType::int32 ? stored.codes : name,
                       encoding, values.shape);
  }
  return stored;
}

std::string ConstantWriter::dequantized(const std::string& name, const Encoding& encoding,
                                        std::vector<Node>& nodes) {
  const Stored& stored = store(name, encoding);
  std::string& reading = readings_["dequantize " + stored.codes];
  if (!reading.empty()) return reading;
  return reading = append_step(model_, "DequantizeLinear", name, stored.codes, stored.parameters,
                               encoding, nodes);
}

std::string ConstantWriter::through_pair(const std::string& name, const Encoding& encoding,
                                         std::vector<Node>& nodes) {
  std::string& reading = readings_["pair " + name + fingerprint(encoding)];
  if (!reading.empty()) return reading;
  if (plan_.codes.contains(name))
    model_.constants[name] = dequantize(plan_.codes_of(model_, name, encoding), encoding);
  return reading = append_pair(model_, name, name, model_.constant(name)->shape, encoding, nodes);
}

std::string ConstantWriter::restored_at_load(const std::string& name, const Encoding& encoding,
                                             std::vector<Node>& nodes) {
  const Stored& stored = store(name, encoding);
  std::string& reading = readings_["cast " + stored.codes];
  if (!reading.empty()) return reading;
  std::string steps = append_cast_to_float(model_, nodes, stored.codes, name + "_steps");
  if (std::ranges::any_of(encoding.zero_points, std::identity())) {
    const std::string zeros = add_broadcast(
        name, "_zero", encoding, {encoding.zero_points.begin(), encoding.zero_points.end()});
    steps = append_node(model_, nodes, "Sub", {steps, zeros}, name + "_centred");
  }
  const std::string scales = add_broadcast(name, "_step", encoding, encoding.scales);
  return reading = append_node(model_, nodes, "Mul", {steps, scales}, name + "_restored");
}

void ConstantWriter::gather_rows(Node gather, const Encoding& encoding, std::vector<Node>& nodes) {
  const std::string table = gather.input(0);
  const std::string output = gather.output();
  std::string& scales = readings_["rows " + table + fingerprint(encoding)];
  if (scales.empty()) {
    scales = encoding.axis ? add_broadcast(table, "_step", encoding, encoding.scales)
                           : add_constant(model_, table, "_step", make_scalar(encoding.scale()));
  }
  const std::string steps = encoding.axis ? append_node(model_, nodes, "Gather",
                                                        {scales, gather.input(1)}, output + "_step")
                                          : scales;
  gather.inputs[0] = store(table, encoding).codes;
  const std::string codes = gather.outputs[0] = model_.tensor_names.fresh(output, "_codes");
  nodes.push_back(std::move(gather));
  const std::string reals = append_cast_to_float(model_, nodes, codes, output + "_steps");
  nodes.push_back(make_node(model_, "Mul", {reals, steps}, output));
}

std::string ConstantWriter::add_broadcast(const std::string& name, std::string_view suffix,
                                          const Encoding& encoding, std::vector<float> values) {
  Shape shape(model_.constant(name)->rank() - encoding.axis.value_or(0), 1);
  if (encoding.axis) shape.front() = std::ssize(values);
  return add_constant(model_, name, suffix, make_tensor(shape, std::move(values)));
}

}  // namespace onnxq
