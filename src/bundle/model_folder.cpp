#include "bundle/model_folder.h"

#include <algorithm>
#include <array>

#include "core/text.h"
#include "data/clips.h"
#include "data/folder.h"
#include "data/settings.h"
#include "onnxq/option.h"

namespace onnxq {
namespace fs = std::filesystem;
namespace {

/// A name that begins with another comes before it.
constexpr auto kPartNames = std::to_array<Choice<ModelPart>>({
    {"encoder_model", ModelPart::encoder},
    {"decoder_model_merged", ModelPart::merged_decoder},
    {"decoder_with_past_model", ModelPart::cached_decoder},
    {"decoder_model", ModelPart::decoder},
});

const Choice<ModelPart>* find_part_name(const fs::path& model) {
  const auto found = std::ranges::find_if(kPartNames, [&](const Choice<ModelPart>& part) {
    return model.filename().string().starts_with(part.first);
  });
  return found == kPartNames.end() ? nullptr : &*found;
}

bool is_file(const fs::path& path) {
  std::error_code ignored;
  return fs::is_regular_file(path, ignored);
}

}  // namespace

bool is_paddle_folder(const fs::path& path) {
  return is_file(path / kPaddleModel) && is_file(path / kPaddleConfig);
}

bool is_model_name(const fs::path& path) { return lowercase(path.extension().string()) == ".onnx"; }

std::vector<fs::path> list_models(const fs::path& folder) {
  if (is_paddle_folder(folder)) return {kPaddleModel};
  std::vector<fs::path> models;
  const auto add = [&](const fs::path& name) {
    if (is_model_name(name) && !is_folder(folder / name)) models.push_back(name);
  };
  for (const fs::path& entry : list_folder(folder)) {
    add(entry.filename());
    if (entry.filename() != "onnx" || !is_folder(entry)) continue;
    for (const fs::path& inner : list_folder(entry)) add("onnx" / inner.filename());
  }
  if (models.empty()) {
    fail(
        "{} is a folder with no .onnx file in it or in its onnx/; export the model first, with "
        "`optimum-cli export onnx` or paddle2onnx",
        quote_path(folder));
  }
  // An encoder reads the user's samples as they are, so it is the first to show a fault in them.
  std::ranges::stable_partition(
      models, [](const fs::path& model) { return part_named(model) == ModelPart::encoder; });
  return models;
}

fs::path resolve_model(const fs::path& model, SampleOptions& options) {
  if (!is_folder(model)) return model;
  const std::vector<fs::path> models = list_models(model);
  if (models.size() > 1) {
    fail_usage("{} holds the models {}; give one of those files", quote_path(model),
               quote_list({models.begin(), models.end()}));
  }
  if (is_paddle_folder(model) && options.images.paddle_config.empty())
    options.images.paddle_config = model / kPaddleConfig;
  return model / models[0];
}

std::optional<ModelPart> part_named(const fs::path& model) {
  const Choice<ModelPart>* part = find_part_name(model);
  return part ? std::optional(part->second) : std::nullopt;
}

fs::path find_part(const fs::path& model, ModelPart part) {
  const std::string name(std::ranges::find(kPartNames, part, &Choice<ModelPart>::second)->first);
  // transformers.js keeps several precisions side by side, as in `decoder_model_fp16.onnx`.
  const Choice<ModelPart>* own = find_part_name(model);
  const std::string ending = own ? model.filename().string().substr(own->first.size()) : ".onnx";
  for (const std::string& file : {name + ending, name + ".onnx"}) {
    if (is_file(model.parent_path() / file)) return model.parent_path() / file;
  }
  return {};
}

std::vector<fs::path> settings_beside(const fs::path& file) {
  std::vector<fs::path> files;
  for (const char* name :
       {"config.json", "generation_config.json", "tokenizer.json", "tokenizer_config.json",
        "special_tokens_map.json", "chat_template.jinja", kAudioConfig, kProcessorConfig})
    files.push_back(find_beside(file, name));
  return files;
}

std::vector<fs::path> files_beside(const Model& model) {
  std::vector<fs::path> files = settings_beside(model.file);
  files.push_back(find_beside(model.file, "embed_tokens.onnx"));
  if (part_named(model.file).value_or(ModelPart::encoder) != ModelPart::encoder) {
    for (const auto& [name, part] : kPartNames) files.push_back(find_part(model.file, part));
  }
  return files;
}

}  // namespace onnxq
