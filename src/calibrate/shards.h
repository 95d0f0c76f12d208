// Statistics that leave the process and come back, perhaps in parts and to a later version.
#pragma once

#include <filesystem>

#include "calibrate/statistics_file.h"
#include "graph/model.h"
#include "onnxq/monitor.h"
#include "onnxq/samples.h"

namespace onnxq {

/// Tells models apart by their file and their external weights. `model` is as loaded from `path`.
std::string model_fingerprint(const std::filesystem::path& path, const Model& model);

/// Tells samples apart by their values.
std::string sample_fingerprint(const Sample& sample);

/// The statistics of the `observed` tensors of a prepared model, under names that depend on what
/// each tensor is in the user's model and not on what the rewrites call it.
Statistics key_by_provenance(Statistics statistics, const Model& prepared,
                             const std::vector<std::string>& observed);

/// The reverse, for this version's prepared model. Warns of tensors that `saved` does not cover.
Statistics key_by_name(const SavedStatistics& saved, const Model& prepared,
                       const std::vector<std::string>& observed, const Monitor& monitor);

/// A path that does not exist is a list separated by commas.
std::vector<std::filesystem::path> split_lists(const std::vector<std::filesystem::path>& given);

/// Reads and adds up files, or lists of them, made from the model with this `fingerprint`.
SavedStatistics merge_shards(const std::vector<std::filesystem::path>& paths,
                             const std::string& fingerprint, const Monitor& monitor);

}  // namespace onnxq
