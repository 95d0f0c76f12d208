// The targets, one for each file of this folder.
#pragma once

#include "target/target.h"

namespace onnxq {

Target cuda_target();
Target generic_target();
Target onnx_runtime_target(TargetName name);
Target openvino_target();
Target qnn_target();
Target rknn_target();
Target tensorrt_target();
Target wasm_target();
Target webgpu_target();
Target yscv_target();

/// Operators that only move, pick or clamp codes, which takes no arithmetic.
Kernels code_moving_kernels();

/// A product that reads its weight in blocks along the inputs.
Kernels block_kernels(Form form);

}  // namespace onnxq
