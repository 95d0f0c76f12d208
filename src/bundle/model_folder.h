// What lies in a model's folder, as optimum, transformers.js and PaddleOCR lay it out.
#pragma once

#include <filesystem>
#include <vector>

#include "graph/model.h"
#include "onnxq/samples.h"

namespace onnxq {

constexpr const char* kPaddleModel = "inference.onnx";
constexpr const char* kPaddleConfig = "inference.yml";

bool is_paddle_folder(const std::filesystem::path& path);
bool is_model_name(const std::filesystem::path& path);

/// The models in `folder` and in its `onnx/`, relative to it, encoders first. There is at least
/// one.
std::vector<std::filesystem::path> list_models(const std::filesystem::path& folder);

/// Some models of a folder, by their names relative to it.
struct ModelSet {
  std::filesystem::path folder;
  std::vector<std::filesystem::path> names;
};

/// Whether the name marks a copy in another precision or an optimized one, as transformers.js,
/// sentence-transformers and sherpa-onnx name them: `model_q4.onnx`, `model_O3.onnx`.
bool is_variant_name(const std::filesystem::path& model);

/// The models that a loader needs, encoders first: no variants, and no decoder that is also part of
/// a merged one.
std::vector<std::filesystem::path> principal_models(std::vector<std::filesystem::path> names);

/// The model file that `model` stands for; a folder must hold only one. A PaddleOCR folder also
/// sets the preprocessing, where `options` has none.
std::filesystem::path resolve_model(const std::filesystem::path& model, SampleOptions& options);

enum class ModelPart { encoder, decoder, cached_decoder, merged_decoder };

/// Which part of a model a file is, by its name.
std::optional<ModelPart> part_named(const std::filesystem::path& model);

/// The file of another part of `model`. Empty if there is none.
std::filesystem::path find_part(const std::filesystem::path& model, ModelPart part);

/// The tokenizer and settings files that lie beside `file`.
std::vector<std::filesystem::path> settings_beside(const std::filesystem::path& file);

/// The files that may be read to make samples for `model`, though the user does not name them.
std::vector<std::filesystem::path> files_beside(const Model& model);

}  // namespace onnxq
