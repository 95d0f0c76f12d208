#include "labels/labels.h"

#include <cmath>

#include "data/folder.h"
#include "data/reader.h"
#include "feed/model_samples.h"
#include "labels/matching.h"
#include "labels/paired_score.h"
#include "labels/transcriber.h"
#include "measure/reference.h"
#include "runtime/sample_loop.h"

namespace onnxq {
namespace fs = std::filesystem;
namespace {

bool is_coco_name(const fs::path& path) { return lowercase(path.extension().string()) == ".json"; }

bool names_a_column(const fs::path& labels) {
  std::error_code ignored;
  return !fs::exists(labels, ignored);
}

/// Where the model does not tell its task, some kinds of labels do.
TaskName task_of_labels(const fs::path& labels, const Model& model) {
  if (names_a_column(labels)) return TaskName::classification;
  if (is_coco_name(labels)) return TaskName::detection;
  if (!is_folder(labels) && model.graph.outputs[0].type.shape.value_or(Shape()).size() == 2)
    return TaskName::classification;
  if (is_folder(labels) && std::ranges::none_of(list_tree(labels), [](const fs::path& file) {
        return file.extension() == ".txt" && !is_paperwork_name(file);
      }))
    return TaskName::classification;
  fail_usage(
      "--labels needs to know the model's task; give --task classification, detection or ctc");
}

/// Each label's `sample` is as the samples describe themselves.
LabelSet read_labels(const QuantizeOptions& options, const Task& task, const SampleSource& samples,
                     const Monitor& monitor) {
  const fs::path& path = options.labels;
  if (names_a_column(path)) {
    if (path.has_parent_path())
      fail_usage("--labels is {}, which does not exist", quote_path(path));
    return {read_label_column(path.string(), samples, options.samples.text, monitor)};
  }
  const auto& place = std::get<fs::path>(options.eval);
  if (std::error_code ignored; !fs::is_regular_file(samples.describe(0), ignored)) {
    fail_usage(
        "--labels names files, and the sample {} is not one file; give --eval a file for "
        "each sample, and a model that takes a batch of 1; for a table, name its column",
        quote(samples.describe(0)));
  }
  const std::vector<fs::path> files = list_sample_files(place);
  if (is_folder(path) && task.name == TaskName::classification)
    return {read_class_folders(path, files)};
  LabelSet set;
  if (task.name == TaskName::detection) {
    if (!is_folder(path) && !is_coco_name(path))
      fail_usage("a detector's --labels are a folder of YOLO .txt files, or a COCO .json file");
    if (task.detail == BoxDetail::angle)
      fail_usage("--labels scores upright boxes, and the model gives turned ones; drop it");
    set = is_folder(path) ? read_yolo_folder(path, task.detail == BoxDetail::key_points)
                          : read_coco(path);
  } else if (is_coco_name(path)) {
    fail_usage(
        "a .json file of --labels is COCO's, for a detector; give --task detection, or a "
        "list, a table or JSON Lines");
  } else {
    set.labels = is_folder(path)        ? read_transcript_folder(path)
                 : is_label_table(path) ? read_label_table(path, options.samples.text, monitor)
                                        : read_label_list(path);
  }
  if (set.labels.empty()) fail("{} holds no labels; give --labels another", quote_path(path));
  match_to_files(set.labels, files, place);
  return set;
}

/// The samples that have a label, and the number of each one's.
struct Labelled {
  Samples samples;
  std::vector<size_t> labels;
};

Labelled keep_labelled(const Samples& all, LabelSet& set, const Monitor& monitor) {
  NameMap<size_t> numbers;
  for (size_t i = 0; i < set.labels.size(); ++i) numbers.try_emplace(set.labels[i].sample, i);
  std::vector<size_t> kept;
  std::vector<size_t> labels;
  std::vector<std::string> bare;
  for (size_t i = 0; i < all->size(); ++i) {
    const std::string name = all->describe(i);
    const size_t* number = lookup(numbers, name);
    if (!number) bare.push_back(name);
    if (!number && !set.unlisted_are_empty) continue;
    kept.push_back(i);
    labels.push_back(number ? *number : set.labels.size());
    if (!number) set.labels.push_back({name});
  }
  if (bare.size() == all->size())
    fail("none of the --eval samples, such as {}, has a label", quote(bare[0]));
  if (!bare.empty()) {
    (set.unlisted_are_empty ? note : warn)(
        monitor, fmt::format("{} without a label: {}; {}", count_of(bare.size(), "--eval sample"),
                             quote_list(bare, 2),
                             set.unlisted_are_empty ? "taking them to show no object"
                                                    : "the score on labels leaves them out"));
  }
  return {as_samples({kept.size(), [all, kept](size_t i) { return all->load(kept[i]); },
                      [all, kept](size_t i) { return all->describe(kept[i]); }}),
          labels};
}

Runner runner_of(const Session& session, const Model& model) {
  return [session, outputs = model.graph.outputs](const Sample& sample) {
    Sample answer;
    for (Tensor& tensor : session.run(sample))
      answer.push_back({outputs[answer.size()].name, std::move(tensor)});
    return answer;
  };
}

Judge make_judge(const Exam& exam) {
  switch (exam.task.name) {
    case TaskName::classification: return class_judge(exam);
    case TaskName::detection: return box_judge(exam);
    case TaskName::segmentation: return text_region_judge(exam);
    default: return reading_judge(exam);
  }
}

/// Wrong names or a wrong order of classes make both models look alike, and equally bad.
void doubt_a_failing_float_model(const LabelScore& score, const Monitor& monitor) {
  if (score.lower_is_better ? score.float_score < 0.8 : score.float_score > 0.05) return;
  warn(monitor,
       "the float model itself gets almost nothing right by --labels; check the "
       "preprocessing, and the order of its classes or characters (--label-names)");
}

}  // namespace

void validate_label_options(const QuantizeOptions& options) {
  if (options.labels.empty()) {
    if (options.max_label_drop || !options.label_names.empty())
      fail_usage("--{} needs --labels", options.max_label_drop ? "max-label-drop" : "label-names");
    return;
  }
  if (options.max_label_drop && !(*options.max_label_drop >= 0 && *options.max_label_drop <= 1)) {
    fail_usage("--max-label-drop is {}; it must be a fraction from 0 to 1, such as 0.01",
               *options.max_label_drop);
  }
  if (!std::holds_alternative<fs::path>(options.eval)) {
    fail_usage(
        "--labels are those of the --eval samples; give --eval the labelled files or table, "
        "other than those that are calibrated on");
  }
  if (!options.samples.state.empty())
    fail_usage("--labels cannot score a stream; drop it, or --state");
  if (options.no_verify && !options.max_label_drop)
    fail_usage("--labels are scored in verification; drop it, or --no-verify");
}

LabelScorer open_labels(const Runtime& runtime, const QuantizeOptions& options, const Model& model,
                        const Samples& eval, Task task) {
  if (options.labels.empty()) return {};
  using enum TaskName;
  const std::optional<Transcriber> transcriber = open_transcriber(runtime, options, model);
  if (transcriber) task.name = ctc;
  if (task.name == none) task.name = task_of_labels(options.labels, model);
  if (!std::ranges::contains(std::array{classification, detection, segmentation, ctc}, task.name)) {
    fail_usage(
        "--labels scores classes, boxes and text, and this model's task is {}; drop it, or "
        "give another --task",
        choice_name(task.name));
  }
  const Samples all = transcriber ? transcriber->samples : eval;
  LabelSet set = read_labels(options, task, *all, runtime.monitor);
  const Labelled labelled = keep_labelled(all, set, runtime.monitor);

  const Runner in_float = transcriber ? transcriber->load(runtime, model)
                                      : runner_of(load_original(runtime, model), model);
  const auto judge = [&] {
    if (transcriber) return transcript_judge(set, transcriber->read);
    const Sample sample = labelled.samples->load(0);
    const Sample answer = in_float(sample);
    NameSet read;
    const Answers first{sample, answer, answer, read};
    Judge made = make_judge({options, model, task, set, first, runtime.monitor});
    blaming(quote(labelled.samples->describe(0)),
            [&] { return made.mark(labelled.labels[0], first); });
    return made;
  }();

  return
      [=, has_doubted = std::make_shared<bool>()](const Runtime& device, const Model& quantized) {
        const Runner run = transcriber ? transcriber->load(device, quantized)
                                       : runner_of(Session(device, quantized), quantized);
        std::vector<Marks> before(labelled.labels.size());
        std::vector<Marks> after(labelled.labels.size());
        for_each_sample(
            runtime, *labelled.samples, "scoring on labels", [&](size_t i, const Sample& sample) {
              const Sample expected = in_float(sample);
              const Sample actual = run(sample);
              NameSet read;
              blaming(quote(labelled.samples->describe(i)), [&] {
                before[i] = judge.mark(labelled.labels[i], {sample, expected, expected, read});
                after[i] = judge.mark(labelled.labels[i], {sample, expected, actual, read});
              });
              return Commit();
            });
        std::vector<LabelScore> scores;
        scores.reserve(judge.metrics.size());
        for (const Metric& metric : judge.metrics)
          scores.push_back(paired_score(metric, scores.size(), before, after));
        if (!std::exchange(*has_doubted, true))
          doubt_a_failing_float_model(scores[0], runtime.monitor);
        return scores;
      };
}

}  // namespace onnxq
