// Marking one model's answers against the labels. Each kind of label has a file with its judge.
#pragma once

#include "graph/model.h"
#include "labels/label.h"
#include "onnxq/quantize.h"
#include "task/task.h"

namespace onnxq {

/// One sample's part in a score that is a sum over a sum.
struct Share {
  double count = 0;
  double total = 0;
};

constexpr size_t kOverlapThresholds = 10;

struct MarkedBox {
  enum class Mark : uint8_t { wrong, right, ignored };
  float score = 0;
  int64_t kind = 0;
  std::array<Mark, kOverlapThresholds> marks{};  ///< For each IoU from 0.5 to 0.95.
};

/// How one model did on one sample.
struct Marks {
  std::vector<Share> shares;  ///< One for each metric that is such a ratio.
  std::vector<MarkedBox> boxes;
  std::vector<int64_t> true_kinds;  ///< Of the boxes that should be found.
};

/// The score if each sample counts as often as its weight says. NaN if there is nothing to score.
using WeightedScore = std::function<double(std::span<const double> weights)>;

struct Metric {
  std::string name;
  bool lower_is_better = false;
  /// Of mAP. Without it, the score is the ratio of the metric's shares.
  WeightedScore (*prepare)(const std::vector<Marks>&) = nullptr;
};

struct Judge {
  std::vector<Metric> metrics;
  /// Marks the `actual` answer for the sample that has this label. It is called on several threads.
  std::function<Marks(size_t label, const Answers&)> mark;
};

/// What a judge is made from. It keeps copies of what it needs.
struct Exam {
  const QuantizeOptions& options;
  const Model& model;
  const Task& task;
  const LabelSet& set;
  const Answers& first;  ///< The float model's, for one sample.
  const Monitor& monitor;
};

Judge class_judge(const Exam& exam);
Judge box_judge(const Exam& exam);
Judge text_region_judge(const Exam& exam);
/// Of a CTC model.
Judge reading_judge(const Exam& exam);
/// Of a model whose answer `read` turns into text.
Judge transcript_judge(const LabelSet& set, std::function<std::string(const Answers&)> read);

}  // namespace onnxq
