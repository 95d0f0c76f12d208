#include "bundle/model_folder.h"

#include <algorithm>
#include <array>

#include "bundle/quote_files.h"
#include "bundle/transducer_files.h"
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

/// An encoder reads the user's samples as they are, so it is the first to show a fault in them.
void put_encoders_first(std::vector<fs::path>& models) {
  std::ranges::stable_partition(
      models, [](const fs::path& model) { return part_named(model) == ModelPart::encoder; });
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
  put_encoders_first(models);
  return models;
}

bool is_variant_name(const fs::path& model) {
  const std::string stem = model.stem().string();
  const size_t separator = stem.find_last_of("._");
  if (separator == std::string::npos) return false;
  return stem.contains("_qint8_") || stem.contains("_quint8_") ||
         is_one_of(stem.substr(separator + 1),
                   {"quantized", "quant",    "int8", "uint8", "int4", "fp16",  "q8",
                    "q8f16",     "uint8f16", "q4",   "q4f16", "q2",   "q2f16", "q1",
                    "q1f16",     "bnb4",     "O1",   "O2",    "O3",   "O4"});
}

std::vector<fs::path> principal_models(std::vector<fs::path> names) {
  std::erase_if(names, is_variant_name);
  if (std::ranges::contains(names, ModelPart::merged_decoder, part_named)) {
    std::erase_if(names, [](const fs::path& name) {
      return part_named(name) == ModelPart::decoder ||
             part_named(name) == ModelPart::cached_decoder;
    });
  }
  put_encoders_first(names);
  return names;
}

fs::path resolve_model(const fs::path& model, SampleOptions& options) {
  if (!is_folder(model)) return model;
  const std::vector<fs::path> models = list_models(model);
  if (models.size() > 1) {
    fail_usage("{} holds the models {}; give one of those files", quote_path(model),
               quote_files(models));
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
  if (const std::optional<TransducerFiles> parts = find_transducer(model.file))
    files.insert(files.end(), {parts->encoder, parts->decoder, parts->joiner});
  return files;
}

}  // namespace onnxq
