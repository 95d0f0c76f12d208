// ONNX Runtime's CUDA provider.
#include "target/targets.h"

namespace onnxq {

Target cuda_target() {
  Target target = webgpu_target();
  target.name = TargetName::cuda;
  return target;
}

}  // namespace onnxq
