// Mean average precision over IoU thresholds from 0.5 to 0.95, as COCO defines it for boxes.
#include <map>
#include <ranges>

#include "core/text.h"
#include "labels/image_places.h"
#include "labels/names.h"
#include "task/detection_formats.h"

namespace onnxq {
namespace {

// Those with which Ultralytics validates.
constexpr float kLeastConfidence = 0.001F;
constexpr float kValidationOverlap = 0.7F;
constexpr size_t kMostDetections = 300;
/// COCO's, for one image.
constexpr size_t kMostOfAKind = 100;

using Corners = std::array<double, 4>;
using Mark = MarkedBox::Mark;

double box_area(const Corners& box) {
  return std::max(box[2] - box[0], 0.0) * std::max(box[3] - box[1], 0.0);
}

/// With a crowd, only the part of the detection that lies in it counts.
double overlap_with(const Corners& box, const LabelledBox& truth) {
  const Corners& other = truth.corners;
  const double common = box_area({std::max(box[0], other[0]), std::max(box[1], other[1]),
                                  std::min(box[2], other[2]), std::min(box[3], other[3])});
  if (!(common > 0)) return 0;
  return common / (box_area(box) + (truth.is_crowd ? 0 : box_area(other) - common));
}

/// Takes the free box that overlaps most. A crowd serves any number of detections.
Mark match_box(const Corners& box, int64_t kind, double threshold,
               const std::vector<LabelledBox>& truth, std::vector<bool>& is_taken) {
  std::optional<size_t> best;
  bool is_in_crowd = false;
  double most = threshold;
  for (size_t i = 0; i < truth.size(); ++i) {
    if (truth[i].kind != kind || is_taken[i]) continue;
    const double overlap = overlap_with(box, truth[i]);
    if (truth[i].is_crowd) {
      is_in_crowd = is_in_crowd || overlap >= threshold;
    } else if (overlap >= most) {
      most = overlap;
      best = i;
    }
  }
  if (best) is_taken[*best] = true;
  return best ? Mark::right : is_in_crowd ? Mark::ignored : Mark::wrong;
}

Marks mark_boxes(const Task& task, const Answers& answers, const ImagePlace& place,
                 std::vector<LabelledBox> truth) {
  Marks marks;
  for (LabelledBox& box : truth) {
    for (size_t i = 0; i < 4 && box.is_in_pixels; ++i) box.corners[i] /= place.pixels[i % 2];
    if (!box.is_crowd) marks.true_kinds.push_back(box.kind);
  }
  const Detections both = read_detections(task, answers, kLeastConfidence);
  std::vector<Detection> found = both.actual.detections;
  std::ranges::stable_sort(found, std::greater(), &Detection::score);
  if (both.actual.needs_suppression) found = suppress(std::move(found), kValidationOverlap);
  found.resize(std::min(found.size(), kMostDetections));
  // DETR and its kin give shares of the input, and the others pixels.
  const auto is_small = [](const Detection& each) { return each.box[2] < 2 && each.box[3] < 2; };
  const bool are_shares = std::ranges::all_of(both.expected.detections, is_small) &&
                          std::ranges::all_of(found, is_small);

  std::vector is_taken(kOverlapThresholds, std::vector<bool>(truth.size()));
  std::map<int64_t, size_t> counts;
  for (const Detection& detection : found) {
    if (detection.angle)
      fail_usage("--labels scores upright boxes, and the model gives turned ones; drop it");
    if (++counts[detection.kind] > kMostOfAKind) continue;
    Corners box{};
    for (size_t i = 0; i < 4; ++i)
      box[i] =
          place.in_image(i % 2, detection.box[i] / (are_shares ? 1 : place.extents[i % 2].total));
    MarkedBox& marked = marks.boxes.emplace_back(detection.score, detection.kind);
    for (size_t i = 0; i < kOverlapThresholds; ++i) {
      const double threshold = 0.5 + 0.05 * static_cast<double>(i);
      marked.marks[i] = match_box(box, detection.kind, threshold, truth, is_taken[i]);
    }
  }
  return marks;
}

struct ClassBoxes {
  std::vector<size_t> true_samples;                 ///< One entry for each labelled box.
  std::vector<std::pair<size_t, MarkedBox>> found;  ///< With their samples, best first.
};

/// The mean, over 101 recalls, of the best precision at that recall or a higher one.
double average_precision(const ClassBoxes& boxes, size_t threshold, double wanted,
                         std::span<const double> weights) {
  constexpr int kSteps = 100;
  std::array<double, kSteps + 1> best{};
  double right = 0;
  double all = 0;
  int step = 0;
  for (const auto& [sample, box] : boxes.found) {
    if (box.marks[threshold] == Mark::ignored || weights[sample] == 0) continue;
    all += weights[sample];
    if (box.marks[threshold] == Mark::wrong) continue;
    right += weights[sample];
    while (step < kSteps && (step + 1) * 0.01 <= right / wanted) ++step;
    best[step] = std::max(best[step], right / all);
  }
  double sum = 0;
  double highest = 0;
  for (const double precision : std::views::reverse(best)) {
    highest = std::max(highest, precision);
    sum += highest;
  }
  return sum / best.size();
}

WeightedScore mean_average_precision(const std::vector<Marks>& marks) {
  std::map<int64_t, ClassBoxes> classes;
  for (size_t sample = 0; sample < marks.size(); ++sample) {
    for (const int64_t kind : marks[sample].true_kinds)
      classes[kind].true_samples.push_back(sample);
    for (const MarkedBox& box : marks[sample].boxes)
      classes[box.kind].found.emplace_back(sample, box);
  }
  for (ClassBoxes& boxes : std::views::values(classes)) {
    std::ranges::stable_sort(boxes.found, std::greater(),
                             [](const auto& entry) { return entry.second.score; });
  }
  return [classes = std::move(classes)](std::span<const double> weights) {
    Share mean;
    for (const ClassBoxes& boxes : std::views::values(classes)) {
      double wanted = 0;
      for (const size_t sample : boxes.true_samples) wanted += weights[sample];
      for (size_t i = 0; i < kOverlapThresholds && wanted > 0; ++i, ++mean.total)
        mean.count += average_precision(boxes, i, wanted, weights);
    }
    return mean.count / mean.total;
  };
}

/// The model's number for each of COCO's categories that has a box.
std::map<int64_t, int64_t> number_categories(const Exam& exam, size_t classes) {
  const std::vector<std::string>& categories = exam.set.categories;
  std::map<int64_t, std::string> used;
  for (const Label& label : exam.set.labels) {
    for (const LabelledBox& box : label.boxes) used.try_emplace(box.kind, label.place);
  }
  const Names names = find_class_names(exam.model, exam.options);
  // The order counts only if all are listed, and a name only if it is used.
  const bool has_names = std::ranges::any_of(
      categories, [&](const std::string& name) { return std::ranges::contains(names.all, name); });
  for (size_t i = 0; i < categories.size() && !has_names; ++i)
    used.try_emplace(static_cast<int64_t>(i), quote_path(exam.options.labels));
  std::vector<NamedClass> labelled;
  labelled.reserve(used.size());
  for (const auto& [kind, place] : used) labelled.push_back({categories[kind], place});
  const std::vector<int64_t> numbers = number_classes(labelled, names, classes, exam.monitor);
  return {std::from_range, std::views::zip(std::views::keys(used), numbers)};
}

}  // namespace

Judge box_judge(const Exam& exam) {
  const size_t classes = read_detections(exam.task, exam.first, 1).expected.classes;
  const bool has_categories = !exam.set.categories.empty();
  const auto numbers =
      has_categories ? number_categories(exam, classes) : std::map<int64_t, int64_t>();
  std::vector<std::vector<LabelledBox>> truth;
  for (const Label& label : exam.set.labels) {
    for (LabelledBox& box : truth.emplace_back(label.boxes)) {
      if (has_categories) box.kind = numbers.at(box.kind);
      if (classes > 0 && std::cmp_greater_equal(box.kind, classes)) {
        fail("{}: it has the class {}, but the model's are 0 to {}; use the model's numbers",
             label.place, box.kind, classes - 1);
      }
    }
  }
  return {
      {{"map50_95", false, mean_average_precision}},
      [truth, task = exam.task, locate = image_places(exam)](size_t label, const Answers& answers) {
        return mark_boxes(task, answers, locate(label), truth[label]);
      }};
}

}  // namespace onnxq
