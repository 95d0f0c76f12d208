// Plans for NNAPI's uint8 operators, whose rules tie the scales of several tensors together.
#pragma once

#include "plan/plan.h"

namespace onnxq {

/// The part of the main graph that runs in integers.
struct NnapiRegion {
  NameSet nodes;
  std::vector<std::string> tensors;  ///< Its activations, in graph order.
  /// The user's nodes after it that onnx2daq cannot convert in float either.
  std::vector<std::string> unconvertible;
};

/// All that follows `starts`, short of what follows `ends`. Throws if NNAPI cannot run that, or if
/// the tensors do not cut it out.
NnapiRegion find_nnapi_region(const Model& model, const std::vector<std::string>& starts,
                              const std::vector<std::string>& ends);

/// Gives each node of the region constants of its own, since they are retyped in place.
void separate_constants(Model& model, const NnapiRegion& region);

/// The model with the region's weights as they will be once rounded.
Model with_rounded_weights(Model model, const NnapiRegion& region);

Plan plan_nnapi(const Model& model, const NnapiRegion& region, const Calibration& calibration);

/// onnx2daq has no Clip, so each becomes a Relu whose range cuts off the rest.
void replace_clips(Model& model, const Plan& plan);

}  // namespace onnxq
