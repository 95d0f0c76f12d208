#include "target/target.h"

#include <algorithm>

#include "graph/layer.h"
#include "target/targets.h"

namespace onnxq {

const Target& target_named(TargetName name) {
  static const std::vector<Target> targets{onnx_runtime_target(TargetName::ort_cpu),
                                           onnx_runtime_target(TargetName::ort_vnni),
                                           onnx_runtime_target(TargetName::ort_arm),
                                           tensorrt_target(),
                                           qnn_target(),
                                           openvino_target(),
                                           wasm_target(),
                                           webgpu_target(),
                                           yscv_target(),
                                           generic_target(),
                                           cuda_target(),
                                           rknn_target()};
  return *std::ranges::find(targets, name, &Target::name);
}

bool has_form(const Target& target, Form form) {
  return std::ranges::contains(target.kernels, form, &Kernels::form);
}

const Kernels* find_kernel(const Target& target, Form form, const Node& node) {
  const auto found = std::ranges::find_if(target.kernels, [&](const Kernels& row) {
    return row.form == form && std::ranges::contains(row.operators, node.op);
  });
  return found == target.kernels.end() ? nullptr : &*found;
}

std::string_view obstacle_to(const Target& target, Form form, const Model& model, const Node& node,
                             DataType codes) {
  const Kernels* row = find_kernel(target, form, node);
  if (!row)
    return is_dynamic(form) ? "it has no dynamic kernel"
                            : "the runtime has no integer kernel for it";
  return row->obstacle ? row->obstacle(model, node, codes) : "";
}

Kernels code_moving_kernels() {
  return {Form::integer,
          {"Clip", "DepthToSpace", "Expand", "Flatten", "Gather", "GatherElements", "MaxPool",
           "ReduceMax", "Relu", "Reshape", "Resize", "Slice", "Split", "Squeeze", "Tile",
           "Transpose", "Unsqueeze"}};
}

Kernels block_kernels(Form form) {
  return {form,
          {"Gemm", "MatMul"},
          [](const Model& model, const Node& node, DataType) -> std::string_view {
            return as_layer(model, node) && node.attribute<int64_t>("transA", 0) == 0
                       ? ""
                       : "its weight is not a plain right operand";
          }};
}

}  // namespace onnxq
