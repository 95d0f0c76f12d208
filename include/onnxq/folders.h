// The commands on a folder of models, such as a Hugging Face export. Each also takes a single file,
// and gives one report for each model.
#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "onnxq/debug.h"
#include "onnxq/inspect.h"
#include "onnxq/quantize.h"

namespace onnxq {

/// Quantizes every float model in the folder `models` or its `onnx/` into the folder `output`, and
/// copies the settings and tokenizer files. It replaces no differing file but an earlier
/// result. If this throws, `output` is as it was. Where no such path exists, `models` may be the id
/// of a Hugging Face repository, as in "owner/name" or "owner/name@revision". With
/// `options.bundle`, there is a report for each file that is written.
std::vector<QuantizeReport> quantize_models(const std::filesystem::path& models,
                                            const std::filesystem::path& output,
                                            const QuantizeOptions& options,
                                            const Monitor& monitor = {});

/// Compares the models that have the same name in both folders.
std::vector<DebugReport> debug_models(const std::filesystem::path& float_models,
                                      const std::filesystem::path& qdq_models,
                                      const DebugOptions& options, const Monitor& monitor = {});

std::vector<InspectReport> inspect_models(const std::filesystem::path& models,
                                          const InspectOptions& options = {},
                                          const Monitor& monitor = {});

/// One report reads as it does alone. In JSON, several are a list under `models`.
std::string to_text(const std::vector<QuantizeReport>& reports);
std::string to_text(const std::vector<DebugReport>& reports, size_t top = 40);
std::string to_text(const std::vector<InspectReport>& reports);
std::string to_json(const std::vector<QuantizeReport>& reports);
std::string to_json(const std::vector<DebugReport>& reports);
std::string to_json(const std::vector<InspectReport>& reports);

}  // namespace onnxq
