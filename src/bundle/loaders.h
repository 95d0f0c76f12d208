// `quantize --bundle`, for each loader.
#pragma once

#include "bundle/model_folder.h"
#include "onnxq/quantize.h"

namespace onnxq {

/// Writes each model in every dtype, with the float model, config.json and a model card.
std::vector<QuantizeReport> bundle_for_transformers_js(const ModelSet& models,
                                                       const std::filesystem::path& output,
                                                       const QuantizeOptions& options,
                                                       const Monitor& monitor);

/// Writes each model as `NAME.int8.onnx`, in a form that old runtimes load.
std::vector<QuantizeReport> bundle_for_sherpa(const ModelSet& models,
                                              const std::filesystem::path& output,
                                              const QuantizeOptions& options,
                                              const Monitor& monitor);

/// Writes the decoder with logits for the last token only, and genai_config.json.
std::vector<QuantizeReport> bundle_for_genai(const ModelSet& models,
                                             const std::filesystem::path& output,
                                             const QuantizeOptions& options,
                                             const Monitor& monitor);

/// Whether the models are a transducer's, with sherpa-onnx's list of tokens.
bool looks_like_sherpa(const ModelSet& models);

}  // namespace onnxq
