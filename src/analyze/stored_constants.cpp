#include "analyze/stored_constants.h"

#include "core/text.h"
#include "plan/qdq_nodes.h"
#include "runtime/session.h"

namespace onnxq {
namespace {

/// The encoding that a Mul by `scale` gives to signed bytes.
std::optional<Encoding> encoding_of_product(const Tensor& codes, const Tensor& scale) {
  if (codes.type != DataType::int8 || scale.type != DataType::float32 || scale.size() == 0 ||
      scale.rank() > codes.rank())
    return std::nullopt;
  Encoding encoding{{DataType::int8, -128, 127},
                    {std::from_range, scale.values<float>()},
                    std::vector<int32_t>(scale.size())};
  if (scale.size() == 1) return encoding;
  const auto axis = std::ranges::find(scale.shape, std::ssize(encoding.scales));
  if (axis == scale.shape.end()) return std::nullopt;
  encoding.axis = codes.rank() - static_cast<int>(scale.shape.end() - axis);
  return encoding;
}

std::optional<Encoding> fitting(std::optional<Encoding> encoding, const Tensor& tensor) {
  const bool fits =
      encoding && layout_around(tensor.shape, encoding->axis).channels == encoding->scales.size();
  return fits ? std::move(encoding) : std::nullopt;
}

bool gathers_from(const Model& model, const Node* node, DataType type) {
  const Tensor* table = node && node->is("Gather") ? model.constant(node->input(0)) : nullptr;
  return table && table->type == type;
}

Tensor restore_in_runtime(const Runtime& runtime, const Model& model,
                          const StoredConstant& constant) {
  Model piece{.opsets = model.opsets, .ir_version = model.ir_version};
  piece.graph.name = "restore";
  for (const Node* step : constant.steps) {
    piece.graph.nodes.push_back(*step);
    for (const std::string& name : step->inputs) {
      if (const Tensor* tensor = model.constant(name)) piece.constants[name] = *tensor;
    }
  }
  piece.graph.outputs.push_back({constant.restored()});
  const Tensor values = Session(runtime, piece, {Optimization::none}).run({}).front();
  // A copy, since an output keeps its session alive.
  return convert(copy_tensor(values.type, values.shape, values.bytes()), DataType::float32);
}

}  // namespace

std::vector<StoredConstant> find_stored_constants(const Model& model, const Index& index) {
  std::vector<StoredConstant> found;
  NameSet tables;
  for (const Node* node : index.nodes()) {
    if (is_dequantize(*node) && model.constant(node->input(0)))
      found.push_back({node->input(0), {node}});
    const Node* first = index.producer(node->input(0));
    if (first && first->is("Cast") && node->is("Mul")) {
      const Node* rows = index.producer(first->input(0));
      const Node* factors = index.producer(node->input(1));
      const bool is_by_row = gathers_from(model, factors, DataType::float32);
      if (gathers_from(model, rows, DataType::int8) &&
          (is_by_row || model.scalar(node->input(1))) && tables.insert(rows->input(0)).second)
        found.push_back({rows->input(0), {}, is_by_row ? factors->input(0) : node->input(1)});
    }
    const Node* cast = first && first->is("Sub") ? index.producer(first->input(0)) : nullptr;
    const Tensor* shifted = cast && cast->is("Cast") ? model.constant(cast->input(0)) : nullptr;
    if (shifted && shifted->rank() > 1 && !is_floating(shifted->type) && node->is("Mul") &&
        model.constant(first->input(1)) && model.constant(node->input(1)))
      found.push_back({cast->input(0), {cast, first, node}, node->input(1)});
    const Tensor* stored = first ? model.constant(first->input(0)) : nullptr;
    if (!stored) continue;
    const bool is_pair = is_dequantize(*node) && is_quantize(*first);
    const bool is_product = node->is("Mul") && first->is("Cast") &&
                            (stored->type == DataType::int8 || stored->type == DataType::int16) &&
                            model.constant(node->input(1));
    if (is_pair || is_product)
      found.push_back({first->input(0), {first, node}, is_product ? node->input(1) : ""});
  }
  return found;
}

RestoredConstant restore(const Runtime& runtime, const Model& model,
                         const StoredConstant& constant) {
  Tensor codes = *model.constant(constant.stored);
  std::optional<Encoding> encoding = fitting(
      constant.factor.empty() ? read_encoding(model, *constant.steps.back())
                              : encoding_of_product(codes, *model.constant(constant.factor)),
      codes);
  if (constant.steps.size() > 2) encoding.reset();  // It has a zero point.
  DataType type = codes.type;
  if (!encoding && constant.steps.empty()) fail("its factors do not lie along one axis");
  if (!constant.steps.empty() && is_quantize(*constant.steps.front())) {
    const Node& first = *constant.steps.front();
    const Tensor* zero_point = model.constant(first.input(2));
    type = zero_point ? zero_point->type : DataType::uint8;
    const std::optional<Encoding> written = fitting(read_encoding(model, first), codes);
    if (written && bit_width(written->codes.type) == 8) {
      codes = quantize(convert(codes, DataType::float32), *written);
    } else {
      encoding.reset();
    }
  }
  if (!encoding) return {restore_in_runtime(runtime, model, constant), type};
  return {dequantize(codes, *encoding), codes.type, codes, encoding};
}

}  // namespace onnxq
