#include "task/infer.h"

#include <yaml-cpp/yaml.h>

#include <nlohmann/json.hpp>

#include "core/text.h"
#include "data/image/paddle_config.h"
#include "data/text_file.h"
#include "graph/flow.h"
#include "task/head.h"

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
                                                           {"obb", detection},
                                                           {"classify", classification},
                                                           {"semantic", segmentation},
                                                           {"depth", regression}});
  Task result{by_keyword(*task, kKinds), "Ultralytics' metadata"};
  result.detail = *task == "segment" ? BoxDetail::mask
                  : *task == "pose"  ? BoxDetail::key_points
                  : *task == "obb"   ? BoxDetail::angle
                                     : BoxDetail::none;
  const std::string* points = lookup(model.metadata, "kpt_shape");
  const auto shape = nlohmann::json::parse(points ? *points : "", nullptr, false);
  const auto is_size = [](const nlohmann::json& size) {
    return size.is_number_unsigned() && size <= std::numeric_limits<uint16_t>::max();
  };
  if (shape.is_array() && shape.size() == 2 && is_size(shape[0]) && is_size(shape[1])) {
    result.key_points = shape[0];
    result.key_point_size = shape[1];
  }
  return result;
}

/// RapidOCR keeps a recognizer's alphabet in the model, one character to a line. Its sister
/// packages keep class names under the same key, so the output must fit: a score at each step for
/// every character, the blank and perhaps a space.
Task from_alphabet(const Model& model) {
  const std::string* alphabet = lookup(model.metadata, "character");
  if (!alphabet || model.graph.outputs.size() != 1) return {};
  const Shape shape = model.graph.outputs[0].type.shape.value_or(Shape(3, -1));
  const int64_t characters = std::ranges::count(*alphabet, '\n') + !alphabet->ends_with('\n');
  const bool fits = shape.size() == 3 &&
                    (shape[2] < 0 || shape[2] == characters + 1 || shape[2] == characters + 2);
  return fits ? Task{TaskName::ctc, "its alphabet"} : Task();
}

/// Whether the output is declared with one value for each item: [batch] or [batch, ..., 1].
bool has_one_column(const Port& output) {
  const std::optional<Shape>& shape = output.type.shape;
  return is_floating(output.type.element) && shape && shape->size() <= 3 &&
         (shape->size() <= 1 || shape->back() == 1);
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

/// A model of timm's gives a score for each class, or its pooled features if it has no classes.
TaskName task_of_timm(const Model& model, const nlohmann::json& config) {
  const Shape shape = model.graph.outputs.front().type.shape.value_or(Shape());
  if (model.graph.outputs.size() != 1 || shape.size() != 2) return TaskName::none;
  const auto classes = config.at("num_classes").get<int64_t>();
  if (classes == 0) return TaskName::embedding;
  return classes > 1 && (shape[1] < 0 || shape[1] == classes) ? TaskName::classification
                                                              : TaskName::none;
}

/// The outputs' names must agree, since one configuration may lie beside several parts of a model.
Task from_hugging_face(const Model& model, const fs::path& path) {
  using enum TaskName;
  const auto config = nlohmann::json::parse(read_text(path));
  if (config.contains("architecture") && !config.contains("architectures"))
    return {task_of_timm(model, config), "timm's `config.json`"};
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
  if (task.name == classification) {
    const nlohmann::json problem = config.value("problem_type", nlohmann::json());
    const Port& logits = *std::ranges::find(model.graph.outputs, "logits", &Port::name);
    if (config.value("id2label", nlohmann::json()).size() == 1 || has_one_column(logits))
      task.name = ranking;
    if (problem == "regression") task.name = regression;
    if (problem == "multi_label_classification") task.name = probability;
  }
  if (has_output(model, "predicted_depth")) task.name = regression;
  if (architecture.ends_with("Model") && has_output(model, "waveform")) task.name = audio;
  if (has_output(model, "sentence_embedding") ||
      (architecture.ends_with("Model") && !has_output(model, "logits") &&
       has_output(model, "last_hidden_state")))
    task.name = embedding;
  if (task.name == ctc) task.blank = config.value("pad_token_id", 0);
  return task;
}

/// Whether the output is sound that the model makes up, so that its phase is arbitrary. That of a
/// denoiser follows its input's.
bool is_synthesized(const Model& model, const Index& index, const Port& output) {
  const Node* last = producer_behind(index, output.name, [](const Node& node) {
    return selects_values(node) ||
           node.is_any({"Cast", "Clip", "Div", "Mul", "Pad", "ScatterND", "Tanh"});
  });
  const Tensor* weight =
      last && last->is_any({"Conv", "ConvTranspose"}) ? model.constant(last->input(1)) : nullptr;
  const bool has_one_channel =
      weight && weight->rank() == 3 && weight->shape[last->is("Conv") ? 0 : 1] == 1;
  // HiFi-GAN and its kin upsample in time, and end in a Conv.
  if (has_one_channel && last->is("Conv") &&
      std::ranges::any_of(index.nodes(),
                          [](const Node* node) { return node->is("ConvTranspose"); }))
    return true;
  // Others end in an inverse STFT, as a ConvTranspose or in some way that only the name shows.
  const bool is_sound =
      (has_one_channel && last->is("ConvTranspose")) ||
      is_one_of(lowercase(output.name), {"audio", "audio_values", "wav", "wave", "waveform"});
  return is_sound && std::ranges::any_of(model.graph.inputs, [](const Port& input) {
           const bool holds_tokens =
               !is_floating(input.type.element) && input.type.shape && input.type.shape->size() > 1;
           return holds_tokens || lowercase(input.name).contains("mel");
         });
}

/// Whether some input could take the output in the next run.
bool may_be_state(const Model& model, const Port& output) {
  const auto fits = [](int64_t a, int64_t b) { return a == b || a < 0 || b < 0; };
  return std::ranges::any_of(model.graph.inputs, [&](const Port& input) {
    return input.type.shape && output.type.shape &&
           std::ranges::equal(*input.type.shape, *output.type.shape, fits);
  });
}

Task from_graph(const Model& model) {
  const std::vector<Port>& outputs = model.graph.outputs;
  const auto names = [&](std::string_view word) {
    return std::ranges::any_of(
        outputs, [&](const Port& port) { return lowercase(port.name).contains(word); });
  };
  if (has_output(model, "logits") && std::ranges::any_of(outputs, is_cache, &Port::name))
    return {TaskName::language_model, "its logits and cache"};
  if ((has_output(model, "logits") && has_output(model, "pred_boxes")) ||
      (names("boxes") && names("scores") && (names("labels") || names("classes"))))
    return {TaskName::detection, "its outputs' names"};
  const Index index(model.graph);
  const Port& first = outputs.front();
  if (is_synthesized(model, index, first)) return {TaskName::audio, "its vocoder"};
  const Node* last = producer_behind(
      index, first.name, [](const Node& node) { return node.is_any({"Cast", "Identity"}); });
  const std::optional<Shape>& shape = first.type.shape;
  if (outputs.size() == 1 && last && last->is_any({"Softmax", "LogSoftmax"}) && shape &&
      shape->size() == 2 && shape->back() > 1)
    return {TaskName::classification, "its last Softmax"};
  // A sequence of classes that is read from an image is a line of text.
  const std::vector<Port>& inputs = model.graph.inputs;
  const bool reads_an_image =
      inputs.size() == 1 && inputs[0].type.shape.value_or(Shape()).size() == 4;
  const auto axis = last ? last->attribute<int64_t>("axis", -1) : 0;
  if (outputs.size() == 1 && reads_an_image && last && last->is_any({"Softmax", "LogSoftmax"}) &&
      shape && shape->size() == 3 && shape->back() > 2 && (axis == -1 || axis == 2))
    return {TaskName::ctc, "its Softmax over a sequence"};
  if (!has_one_column(first) ||
      !std::ranges::all_of(std::span(outputs).subspan(1),
                           [&](const Port& other) { return may_be_state(model, other); }))
    return {};
  const Node* head = head_of(index, first.name);
  if (head && head->is("Sigmoid")) return {TaskName::probability, "its last Sigmoid"};
  return outputs.size() == 1 ? Task{TaskName::regression, "its one value"} : Task();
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
  if (files[0].empty()) files[0] = find_paddle_config(path);
  if (folder.filename() == "onnx") files.push_back(folder.parent_path() / "config.json");
  std::error_code ignored;
  std::erase_if(files, [&](const fs::path& file) { return !fs::is_regular_file(file, ignored); });
  return files;
}

Task choose_task(std::optional<TaskName> named, const Model& model, const fs::path& path,
                 const ImageOptions& images) {
  std::vector<Task> evidence{from_ultralytics(model), from_alphabet(model)};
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
