#include "bundle/companions.h"

#include <algorithm>
#include <array>
#include <cctype>

#include "core/containers.h"
#include "core/files.h"
#include "data/folder.h"
#include "data/reader.h"

namespace onnxq {
namespace fs = std::filesystem;
namespace {

/// In lower case. A `*` stands for any letters.
// clang-format off
constexpr auto kSettingsNames = std::to_array<std::string_view>({
    // transformers, optimum, transformers.js, onnxruntime-genai and diffusers
    "config.json", "generation_config.json", "*processor_config.json", "ort_config.json",
    "genai_config.json", "audio_feature_extraction.json", "model_index.json",
    // Tokenizers
    "tokenizer.json", "tokenizer_config.json", "special_tokens_map.json", "added_tokens.json",
    "normalizer.json", "tekken.json", "chat_template.json", "*.jinja", "*vocab.json", "*vocab.txt",
    "vocab*.json", "merges.txt", "*.model", "*.spm", "*.tiktoken", "*.codes",
    // The code that a model's settings may name in `auto_map`
    "configuration_*.py", "modeling_*.py", "tokenization_*.py", "processing_*.py", "image_processing_*.py",
    "feature_extraction_*.py",
    // sentence-transformers
    "modules.json", "sentence_*_config.json", "config_sentence_transformers.json",
    // PaddleOCR, Piper, sherpa-onnx and classifiers
    "inference.yml", "ppocr_keys*.txt", "*dict.txt", "*.onnx.json", "tokens.txt", "*-tokens.txt",
    "*.vocab", "lexicon.txt", "labels.txt", "labels.json", "classes.txt"});
// clang-format on

bool matches_name(std::string_view name, std::string_view pattern) {
  const size_t star = pattern.find('*');
  if (star == std::string_view::npos) return name == pattern;
  return name.size() + 1 >= pattern.size() && name.starts_with(pattern.substr(0, star)) &&
         name.ends_with(pattern.substr(star + 1));
}

/// sentence-transformers keeps each step after the model in a folder such as `1_Pooling`.
bool is_module_folder(const std::string& name) {
  return name.size() > 2 && std::isdigit(static_cast<unsigned char>(name[0])) != 0 &&
         name[1] == '_';
}

bool holds_companions(const std::string& folder) {
  return is_module_folder(folder) || is_one_of(folder, {"additional_chat_templates", "onnx"});
}

/// Empty unless `folder` is the `onnx/` of a folder with a model's settings.
fs::path repository_above(const fs::path& folder) {
  const fs::path whole = fs::absolute(folder / "").lexically_normal().parent_path();
  std::error_code ignored;
  const bool has_settings = fs::exists(whole.parent_path() / "config.json", ignored) ||
                            fs::exists(whole.parent_path() / "tokenizer.json", ignored);
  return whole.filename() == "onnx" && has_settings ? whole.parent_path() : fs::path();
}

/// Every file that might be a companion. Those beside the models come first.
std::vector<Companion> list_neighbours(const fs::path& folder) {
  std::vector<Companion> files;
  const auto add = [&](const fs::path& root, const fs::path& name) {
    std::error_code ignored;
    if (fs::is_regular_file(root / name, ignored) &&
        !std::ranges::contains(files, name, &Companion::name))
      files.push_back({root / name, name});
  };
  for (const fs::path& root : {folder, repository_above(folder)}) {
    if (root.empty()) continue;
    for (const fs::path& entry : list_folder(root)) {
      const std::string name = entry.filename().string();
      add(root, name);
      if (!is_folder(entry) || !holds_companions(name) || (name == "onnx" && root != folder))
        continue;
      for (const fs::path& inner : list_folder(entry)) add(root, name / inner.filename());
    }
  }
  return files;
}

}  // namespace

bool is_companion(const fs::path& name) {
  const std::string folder = name.parent_path().string();
  if (!folder.empty() && (name.parent_path().has_parent_path() || !holds_companions(folder)))
    return false;
  const std::string file = lowercase(name.filename().string());
  // A step after the first, such as Dense, is a small layer that is no part of the ONNX model.
  if (is_one_of(file, {"model.safetensors", "pytorch_model.bin"}))
    return is_module_folder(folder) && folder[0] != '0';
  return is_for_people(name) ||
         std::ranges::any_of(kSettingsNames, [&](auto known) { return matches_name(file, known); });
}

std::vector<Companion> list_companions(const fs::path& folder) {
  std::vector<Companion> files = list_neighbours(folder);
  std::erase_if(files, [](const Companion& file) { return !is_companion(file.name); });
  return files;
}

bool is_for_people(const fs::path& name) {
  std::string file = lowercase(name.filename().string());
  if (file.ends_with(".txt") || file.ends_with(".md")) file.resize(file.rfind('.'));
  if (is_one_of(file, {"readme", "model_card", "use_policy", "notice", "copying"})) return true;
  // LICENSE-APACHE is a licence, and license.key or license_key.txt a secret.
  return (file.starts_with("license") || file.starts_with("licence")) && !file.contains("key") &&
         is_one_of(lowercase(name.extension().string()), {"", ".txt", ".md", ".0"});
}

void describe_companions(const fs::path& folder, const std::vector<Companion>& copied,
                         const Monitor& monitor) {
  std::vector<std::string> names;
  names.reserve(copied.size());
  for (const Companion& file : copied) names.push_back(file.name.string());
  if (!names.empty()) note(monitor, "copying " + quote_list(names, names.size()));
  std::vector<std::string> others;
  for (const Companion& file : list_neighbours(folder)) {
    const std::string name = lowercase(file.name.string());
    const bool is_weights =
        name.contains(".onnx") || name.contains(".safetensors") ||
        is_one_of(fs::path(name).extension().string(), {".bin", ".h5", ".msgpack", ".ot", ".pt"});
    if (!is_weights && !is_companion(file.name)) others.push_back(file.name.string());
  }
  constexpr size_t kMostNamed = 12;
  if (!others.empty()) {
    note(monitor, fmt::format("not copying {}; copy any that your program needs",
                              quote_list(others, kMostNamed)));
  }
}

}  // namespace onnxq
