// Telling a model's task from its metadata, the files beside it, or its graph.
#pragma once

#include "graph/model.h"
#include "onnxq/images.h"
#include "task/task.h"

namespace onnxq {

/// The settings files that exist for the model at `path`: PaddleOCR's, and Hugging Face's.
std::vector<std::filesystem::path> task_files(const std::filesystem::path& path,
                                              const ImageOptions& images);

/// The task that the user `named`, or else the one that the evidence leaves no doubt about, which
/// may be none. `model` was loaded from `path`.
Task choose_task(std::optional<TaskName> named, const Model& model,
                 const std::filesystem::path& path, const ImageOptions& images);

/// Whether an output of a language model is its cache of keys and values.
bool is_cache(const std::string& output);

}  // namespace onnxq
