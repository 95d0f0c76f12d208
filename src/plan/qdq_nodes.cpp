#include "plan/qdq_nodes.h"

namespace onnxq {

DataType code_type(const Model& model, const Node& node) {
  if (const Tensor* zero_point = model.constant(node.input(2))) return zero_point->type;
  if (is_dequantize(node)) return model.type_of(node.input(0)).element;
  const auto declared = static_cast<DataType>(node.attribute<int64_t>("output_dtype", 0));
  return declared == DataType::undefined ? DataType::uint8 : declared;
}

namespace {

template <class T>
std::vector<T> values_as(const Tensor& tensor) {
  const Tensor converted = convert(tensor, data_type_of<T>());
  return {converted.values<T>().begin(), converted.values<T>().end()};
}

}  // namespace

std::optional<Encoding> read_encoding(const Model& model, const Node& node) {
  const Tensor* scale = model.constant(node.input(1));
  const Tensor* zero_point = model.constant(node.input(2));
  const DataType type = code_type(model, node);
  const bool has_whole_bytes =
      (type >= DataType::uint8 && type <= DataType::int32) || type == DataType::float8;
  if (!scale || !is_floating(scale->type) || scale->size() == 0 || !has_whole_bytes ||
      node.attribute<int64_t>("block_size", 0) != 0 ||
      (!node.input(2).empty() && (!zero_point || zero_point->size() != scale->size()))) {
    return std::nullopt;
  }
  Encoding encoding{full_range(type), values_as<float>(*scale),
                    std::vector<int32_t>(scale->size())};
  if (zero_point) encoding.zero_points = values_as<int32_t>(*zero_point);
  if (scale->size() > 1) encoding.axis = static_cast<int>(node.attribute<int64_t>("axis", 1));
  return encoding;
}

}  // namespace onnxq
