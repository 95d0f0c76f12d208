// Replacing the loose nodes of an exported decoder by ONNX Runtime's own operators.
#pragma once

#include "graph/model.h"
#include "runtime/runtime.h"
#include "target/target.h"

namespace onnxq {

struct FusionOptions {
  /// The cache is a buffer of any size that is written in place, padding is on the right, and
  /// positions follow from the mask, as onnxruntime-genai has it. Otherwise the model takes any
  /// mask and positions, as it did.
  bool shares_buffer = false;
  NodeTest is_kept;             ///< The layers that must stay nodes of their own.
  bool is_for_float16 = false;  ///< So a mask's values must fit that type.
  AttentionLimits limits;
};

struct Fusion {
  std::optional<Model> model;  ///< Nothing if no attention was fused.
  /// Why a part of it, or all, stayed as it was. Empty for a model that is not of this kind.
  std::string obstacle;
};

/// `given` is a prepared model. Each result was compared with it on padded batches, a filled cache
/// and a sequence beyond any window.
Fusion fuse_decoder(const Runtime& runtime, const Model& given, const FusionOptions& options);

/// The most tokens that the settings beside the model allow, if they say.
std::optional<int64_t> context_length(const Model& model);

}  // namespace onnxq
