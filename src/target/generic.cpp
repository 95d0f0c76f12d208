// Any runtime that has ONNX's standard operators, such as OpenCV and tract.
#include "target/targets.h"

namespace onnxq {

/// Many people will run the same file in ONNX Runtime too, so it keeps to that one's kernels and
/// fusions, and leaves out what only ONNX Runtime understands.
Target generic_target() {
  Target target = onnx_runtime_target(TargetName::generic);
  std::erase_if(target.kernels, [](const Kernels& row) {
    return has_blocks(row.form) || row.form == Form::by_token ||
           (row.form == Form::dynamic && !std::ranges::contains(row.operators, "MatMul"));
  });
  target.stand_in = Integers::simulated;
  target.has_contrib_operators = false;
  target.fuses_decoders = false;
  target.has_contrib_pairs = false;
  target.rereads_codes = false;
  target.folds_constants = false;
  target.activation_types = {DataType::uint8, DataType::int8};
  target.weight_types = {DataType::int8, DataType::uint8};
  target.block_sizes.clear();
  target.pools_only_codes = true;  // As OpenCV does.
  target.saturates = true;
  target.rewrites_signed_activations = false;
  target.needs_zero_points = true;  // As some converters do.
  return target;
}

}  // namespace onnxq
