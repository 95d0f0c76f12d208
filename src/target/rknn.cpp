// Rockchip's NPUs, through rknn-toolkit2.
#include "target/targets.h"

namespace onnxq {

Target rknn_target() {
  Target target = generic_target();
  target.name = TargetName::rknn;
  target.activation_types = {DataType::int8};
  return target;
}

}  // namespace onnxq
