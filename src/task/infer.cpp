#include "task/infer.h"

#include <yaml-cpp/yaml.h>

#include <nlohmann/json.hpp>

#include "core/text.h"
#include "data/text_file.h"
#include "graph/index.h"

namespace onnxq {
namespace fs = std::filesystem;
namespace {

bool has_output(const Model& model, std::string_view name) {
  return std::ranges::contains(model.graph.outputs, name, &Port::name);
}

template <size_t Count>
TaskName by_keyword(std::string_view text, const std::array<Choice<TaskName>, Count>& keywords) {
  const auto found =
      std::ranges::find_if(keywords, [&](const auto& entry) { return text.contains(entry.first); });
  return found == keywords.end() ? TaskName::none : found->second;
}

Task from_ultralytics(const Model& model) {
  using enum TaskName;
  const std::string* task = lookup(model.metadata, "task");
  if (!task || !model.metadata.contains("stride")) return {};
  constexpr auto kKinds = std::to_array<Choice<TaskName>>({{"detect", detection},
                                                           {"segment", detection},
                                                           {"pose", detection},
                                                           {"classify", classification}});
  return {by_keyword(*task, kKinds), "Ultralytics' metadata"};
}

Task from_paddle(const fs::path& path) {
  using enum TaskName;
  const YAML::Node step = YAML::Load(read_text(path))["PostProcess"];
  if (!step.IsMap()) return {};
  constexpr auto kSteps = std::to_array<Choice<TaskName>>({{"DBPostProcess", segmentation},
                                                           {"CTCLabelDecode", ctc},
                                                           {"ClsPostProcess", classification},
                                                           {"Topk", classification}});
  Task task{by_keyword(YAML::Dump(step), kSteps), quote_path(path.filename())};
  if (task.name == segmentation)
    task.mask_threshold = std::clamp(step["thresh"].as<double>(0.3), 0.01, 0.99);
  return task;
}

/// The outputs' names must agree, since one configuration may lie beside several parts of a model.
Task from_hugging_face(const Model& model, const fs::path& path) {
  using enum TaskName;
  const auto config = nlohmann::json::parse(read_text(path));
  const std::string architecture = config.at("architectures").at(0);
  constexpr auto kHeads =
      std::to_array<Choice<TaskName>>({{"Classification", classification},
                                       {"ForCTC", ctc},
                                       {"ObjectDetection", detection},
                                       {"SemanticSegmentation", segmentation},
                                       {"CausalLM", language_model},
                                       {"LMHead", language_model},
                                       {"MaskedLM", language_model},
                                       {"ConditionalGeneration", language_model}});
  Task task{.inferred_from = quote_path(path.filename())};
  if (has_output(model, "logits")) task.name = by_keyword(architecture, kHeads);
  if (architecture.ends_with("Model") && has_output(model, "waveform")) task.name = audio;
  if (has_output(model, "sentence_embedding") ||
      (architecture.ends_with("Model") && !has_output(model, "logits") &&
       has_output(model, "last_hidden_state")))
    task.name = embedding;
  if (task.name == ctc) task.blank = config.value("pad_token_id", 0);
  return task;
}

/// Whether the tensor is one channel of a one-dimensional Conv, in a model that upsamples in time.
bool ends_a_vocoder(const Model& model, const Index& index, const std::string& tensor) {
  const Node* last = index.producer(tensor);
  while (last && last->is_any({"Cast", "Clip", "Identity", "Squeeze", "Tanh", "Unsqueeze"}))
    last = index.producer(last->input(0));
  const Tensor* weight = last && last->is("Conv") ? model.constant(last->input(1)) : nullptr;
  return weight && weight->rank() == 3 && weight->shape[0] == 1 &&
         std::ranges::any_of(index.nodes(),
                             [](const Node* node) { return node->is("ConvTranspose"); });
}

Task from_graph(const Model& model) {
  const std::vector<Port>& outputs = model.graph.outputs;
  if (has_output(model, "logits") && std::ranges::any_of(outputs, is_cache, &Port::name))
    return {TaskName::language_model, "its logits and cache"};
  if (has_output(model, "logits") && has_output(model, "pred_boxes"))
    return {TaskName::detection, "its outputs' names"};
  const Index index(model.graph);
  if (ends_a_vocoder(model, index, outputs.front().name)) return {TaskName::audio, "its vocoder"};
  const Node* last = index.producer(outputs.front().name);
  while (last && last->is_any({"Cast", "Identity"})) last = index.producer(last->input(0));
  const std::optional<Shape>& shape = outputs.front().type.shape;
  if (outputs.size() == 1 && last && last->is_any({"Softmax", "LogSoftmax"}) && shape &&
      shape->size() == 2 && shape->back() > 1)
    return {TaskName::classification, "its last Softmax"};
  return {};
}

Task from_preset(ImagePreset preset) {
  if (preset == ImagePreset::ppocr_det) return {TaskName::segmentation, "--preprocess", 0.3};
  return {preset == ImagePreset::ppocr_rec ? TaskName::ctc : TaskName::none, "--preprocess"};
}

}  // namespace

bool is_cache(const std::string& output) {
  return output.starts_with("present") || output.starts_with("past_key_values");
}

std::vector<fs::path> task_files(const fs::path& path, const ImageOptions& images) {
  const fs::path folder = fs::absolute(path).parent_path();
  std::vector<fs::path> files{images.paddle_config, folder / "config.json"};
  if (files[0].empty() && path.stem() == "inference") files[0] = folder / "inference.yml";
  if (folder.filename() == "onnx") files.push_back(folder.parent_path() / "config.json");
  std::error_code ignored;
  std::erase_if(files, [&](const fs::path& file) { return !fs::is_regular_file(file, ignored); });
  return files;
}

Task choose_task(std::optional<TaskName> named, const Model& model, const fs::path& path,
                 const ImageOptions& images) {
  std::vector<Task> evidence{from_ultralytics(model)};
  for (const fs::path& file : task_files(path, images)) {
    try {
      evidence.push_back(file.extension() == ".json" ? from_hugging_face(model, file)
                                                     : from_paddle(file));
    } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch)
      // A file that merely has such a name says nothing about the model.
    }
  }
  evidence.insert(evidence.end(), {from_preset(images.preset), from_graph(model)});
  for (Task& task : evidence) {
    if (task.name == TaskName::none || named.value_or(task.name) != task.name) continue;
    if (named) task.inferred_from.clear();  // Its settings still hold.
    return task;
  }
  return {named.value_or(TaskName::none)};
}

}  // namespace onnxq
