// ONNX Runtime's CUDA provider. The lists are from the kernels that release 1.32 registers, and the
// limits from contrib_ops/cuda. A node without a kernel runs on the CPU, with a copy each way.
#include "target/targets.h"

namespace onnxq {
namespace {

constexpr std::array<std::string_view, 2> kCudaFloat32Operators{"EyeLike", "GridSample"};

/// The provider's GroupQueryAttention has no float32 kernel, and refuses other heads as it runs.
bool suits_cuda_attention(const Model& model, const Node& node) {
  const Shape cache = model.type_of(node.input(3)).shape.value_or(Shape());
  return model.type_of(node.input(0)).element != DataType::float32 &&
         (cache.size() != 4 || cache[3] < 0 || cache[3] % 8 == 0);
}

bool suits_cuda_blocks(const Node& node) {
  const auto size = node.attribute<int64_t>("block_size", 0);
  return node.attribute<int64_t>("bits", 4) != 4 || size <= 128;
}

bool lacks_cuda_type(const Node& node, DataType type) {
  using enum DataType;
  if (type == float16) return std::ranges::contains(kCudaFloat32Operators, node.op);
  if (type == boolean)
    return node.is_any(
        {"DepthToSpace", "ReduceMax", "ReduceMin", "Resize", "SpaceToDepth", "Tile", "Where"});
  if (type == undefined || is_floating(type)) return false;
  if (type == string) return true;
  if (node.is_any({"ArgMax", "ArgMin", "DepthToSpace", "Einsum", "Gemm", "MatMul", "Pad", "PRelu",
                   "ReduceLogSum", "ReduceLogSumExp", "ReduceSumSquare", "Relu", "SpaceToDepth"}))
    return true;
  if (type == int64)
    return node.is_any({"ReduceL1", "ReduceL2", "ReduceMean", "ReduceProd", "Resize"});
  if (type == int32) return node.is_any({"Clip", "DequantizeLinear", "GatherND"});
  return bit_width(type) == 8 && node.is_any({"Equal", "GatherND", "Greater", "GreaterOrEqual",
                                              "Less", "LessOrEqual", "Max", "Min", "Mod", "Tile"});
}

bool cuda_lacks(const Model& model, const Node& node) {
  if (node.domain == "ai.onnx.ml") return node.op != "LabelEncoder";
  if (node.op == "GroupQueryAttention") return !suits_cuda_attention(model, node);
  if (node.op == "MatMulNBits") return !suits_cuda_blocks(node);
  if (node.is_any({"Acos",
                   "Acosh",
                   "AffineGrid",
                   "Asin",
                   "Asinh",
                   "Atan",
                   "Atanh",
                   "BitCast",
                   "BlackmanWindow",
                   "Celu",
                   "Col2Im",
                   "Cosh",
                   "CumProd",
                   "DFT",
                   "Det",
                   "GlobalLpPool",
                   "HammingWindow",
                   "HannWindow",
                   "Hardmax",
                   "LpPool",
                   "MaxRoiPool",
                   "MaxUnpool",
                   "Mean",
                   "MeanVarianceNormalization",
                   "MelWeightMatrix",
                   "Multinomial",
                   "Optional",
                   "OptionalGetElement",
                   "OptionalHasElement",
                   "STFT",
                   "Sinh",
                   "SplitToSequence",
                   "Tan",
                   "TfIdfVectorizer",
                   "Unique"}))
    return true;
  const auto type_of = [&](size_t slot) { return model.type_of(node.input(slot)).element; };
  if (node.is("OneHot")) return is_floating(type_of(0)) || type_of(1) != type_of(0);
  // Opset 22 gave these new versions, and their kernels stayed with the old.
  if (model.opset() >= 22 && node.is_any({"Elu", "EyeLike", "InstanceNormalization", "MaxPool",
                                          "Selu", "ThresholdedRelu"}))
    return true;
  return lacks_cuda_type(node, type_of(node.is("Where") ? 1 : 0));
}

}  // namespace

/// Its integer operators are few and slow, and it fuses no Q/DQ pairs. QMoE wants its weights in
/// an order of its own, so experts stay MoE.
Target cuda_target() {
  using enum DataType;
  return {.name = TargetName::cuda,
          .kernels = {block_kernels(Form::blocks4), block_kernels(Form::blocks8)},
          .form = Form::blocks8,
          .lacks = cuda_lacks,
          .has_contrib_operators = true,
          .fuses_decoders = true,
          .fuses_encoders = true,
          .attention = {.needs_float16 = true},
          .folds_constants = true,
          .activation_types = {uint8},
          .weight_types = {int8, int4, uint4},
          .block_sizes = {32, 16, 64, 128},
          .keeps_float16 = true,
          .prefers_float16 = true,
          .float32_operators = {std::from_range, kCudaFloat32Operators}};
}

}  // namespace onnxq
