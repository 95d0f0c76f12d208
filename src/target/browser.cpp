// onnxruntime-web on WebAssembly, and ONNX Runtime's WebGPU kernels, in a browser or as a plugin.
#include "target/targets.h"

namespace onnxq {
namespace {

/// The CPU would look the codes up. The JavaScript backend copies such a result to the GPU ahead of
/// work that it has queued, and so can overwrite the rows of another table. Only a table that may
/// not fit one of the GPU's buffers is left to the CPU.
std::string_view lookup_obstacle(const Model& model, const Node& node, DataType /*codes*/) {
  constexpr size_t kLargestSureBuffer = size_t{128} << 20;
  const Tensor* table = model.constant(node.input(0));
  return table && byte_size(DataType::float16, table->size()) <= kLargestSureBuffer
             ? "it has no Gather for int8"
             : "";
}

}  // namespace

/// The CPU provider, compiled to WebAssembly. Its integer products do not saturate. MatMulNBits has
/// only a scalar kernel there, which is about twelve times slower than float.
Target wasm_target() {
  Target target = onnx_runtime_target(TargetName::wasm);
  std::erase_if(target.kernels, [](const Kernels& row) { return has_blocks(row.form); });
  target.stand_in = Integers::unsaturated;
  target.activation_types = {DataType::uint8};
  target.weight_types = {DataType::int8, DataType::uint8};
  target.block_sizes.clear();
  return target;
}

/// QLinear and dynamic operators would fall back to WebAssembly, with a copy each way.
Target webgpu_target() {
  using enum DataType;
  return {.name = TargetName::webgpu,
          .kernels = {block_kernels(Form::blocks4),
                      block_kernels(Form::blocks8),
                      {Form::stored, {"Gather"}, lookup_obstacle}},
          .form = Form::blocks8,
          .lacks =
              [](const Model&, const Node& node) {
                return node.op == "GroupQueryAttention" && node.attribute("softcap", 0.0F) != 0;
              },
          .has_contrib_operators = true,
          .fuses_decoders = true,
          .fuses_encoders = true,
          .attention = {.ignores_softcap = true, .needs_whole_bias = true},
          .folds_constants = true,
          .needed_rewrites = webgpu_rewrites(),
          .activation_types = {uint8},
          .weight_types = {int8, int4, uint4},
          .block_sizes = {32, 16, 64, 128},
          .keeps_float16 = true,
          .prefers_float16 = true};
}

}  // namespace onnxq
