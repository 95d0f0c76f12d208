// F1 of the quantized model's detections against the float model's, after suppression. Two match
// if they have one class and overlap by more than half, as in PASCAL VOC, and if their masks and
// key points are alike.
#include <cmath>

#include "task/detection_formats.h"

namespace onnxq {
namespace {

constexpr float kLeastScore = 0.3F;
constexpr float kSuppressionOverlap = 0.45F;
constexpr float kMatchOverlap = 0.5F;
/// COCO's strict threshold. At its loose one, 0.5, every key point may be a tenth of the box away.
constexpr double kMatchDetail = 0.75;
constexpr size_t kMostCandidates = 3000;

float area_of(const Box& box) {
  return std::max(box[2] - box[0], 0.0F) * std::max(box[3] - box[1], 0.0F);
}

/// ProbIoU (Llerena et al., 2021), by which Ultralytics matches turned boxes: one minus the
/// Hellinger distance between Gaussians that have the boxes' means and covariances.
float turned_overlap(const Detection& a, const Detection& b) {
  double xx = 0;  // These three are the mean of the two covariances.
  double yy = 0;
  double xy = 0;
  for (const Detection* each : {&a, &b}) {
    const double along = std::pow(each->box[2] - each->box[0], 2) / 12;
    const double across = std::pow(each->box[3] - each->box[1], 2) / 12;
    const double cos = std::cos(each->angle.value_or(0));
    const double sin = std::sin(each->angle.value_or(0));
    xx += (along * cos * cos + across * sin * sin) / 2;
    yy += (along * sin * sin + across * cos * cos) / 2;
    xy += (along - across) * cos * sin / 2;
  }
  const double x = (a.box[0] + a.box[2] - b.box[0] - b.box[2]) / 2;
  const double y = (a.box[1] + a.box[3] - b.box[1] - b.box[3]) / 2;
  const double determinant = xx * yy - xy * xy;
  const double bhattacharyya =
      (yy * x * x + xx * y * y - 2 * xy * x * y) / (8 * determinant) +
      std::log(determinant / (area_of(a.box) / 12.0 * area_of(b.box) / 12.0)) / 2;
  if (!std::isfinite(bhattacharyya)) return 0;
  return static_cast<float>(1 - std::sqrt(std::max(1 - std::exp(-bhattacharyya), 0.0)));
}

/// Intersection over union; 0 across images and classes.
float overlap(const Detection& a, const Detection& b) {
  if (a.kind != b.kind || a.image != b.image) return 0;
  if (a.box == b.box && a.angle == b.angle) return 1;  // Even if they are empty.
  if (a.angle) return turned_overlap(a, b);
  const float common = area_of({std::max(a.box[0], b.box[0]), std::max(a.box[1], b.box[1]),
                                std::min(a.box[2], b.box[2]), std::min(a.box[3], b.box[3])});
  return common > 0 ? common / (area_of(a.box) + area_of(b.box) - common) : 0;
}

double mask_overlap(const std::vector<bool>& a, const std::vector<bool>& b) {
  if (a.size() != b.size()) return 0;
  // Both start at one, so that one pixel does not decide about a mask of a few.
  double common = 1;
  double either = 1;
  for (size_t i = 0; i < a.size(); ++i) {
    common += a[i] && b[i] ? 1 : 0;
    either += a[i] || b[i] ? 1 : 0;
  }
  return common / either;
}

/// COCO's object keypoint similarity, with the mean of its tolerances for every point. A point
/// counts as far as either model sees it, and scores only as far as both do.
double key_point_similarity(const std::vector<KeyPoint>& a, const std::vector<KeyPoint>& b,
                            const Box& box) {
  if (a.size() != b.size()) return 0;
  constexpr double kTolerance = 0.134;
  constexpr double kShareOfBox = 0.53;  // That a person fills.
  const double variance = kTolerance * kTolerance * kShareOfBox * area_of(box) + 1e-12;
  double similar = 0;
  double seen = 0;
  for (size_t i = 0; i < a.size(); ++i) {
    const double distance = std::hypot(a[i].x - b[i].x, a[i].y - b[i].y);
    const auto [least, most] = std::minmax(a[i].confidence, b[i].confidence);
    similar += std::clamp(least, 0.0F, 1.0F) * std::exp(-distance * distance / (2 * variance));
    seen += std::clamp(most, 0.0F, 1.0F);
  }
  return seen == 0 ? 1 : similar / seen;
}

bool details_match(const Detections& both, const Detection& wanted, const Detection& got) {
  const auto& [expected, actual] = both;
  if (expected.mask && !(actual.mask && mask_overlap(expected.mask(wanted, wanted.box),
                                                     actual.mask(got, wanted.box)) > kMatchDetail))
    return false;
  return !expected.key_points ||
         (actual.key_points &&
          key_point_similarity(expected.key_points(wanted), actual.key_points(got), wanted.box) >
              kMatchDetail);
}

}  // namespace

std::vector<Detection> suppress(std::vector<Detection> candidates, float least_overlap) {
  std::ranges::stable_sort(candidates, std::greater(), &Detection::score);
  candidates.resize(std::min(candidates.size(), kMostCandidates));
  std::vector<Detection> kept;
  for (const Detection& candidate : candidates) {
    const auto covers = [&](const Detection& other) {
      return overlap(candidate, other) >= least_overlap;
    };
    if (std::ranges::none_of(kept, covers)) kept.push_back(candidate);
  }
  return kept;
}

TaskTally score_detection(const Task& task, const Answers& answers) {
  const Detections both = read_detections(task, answers, kLeastScore);
  const std::vector<Detection> wanted = suppress(both.expected.detections, kSuppressionOverlap);
  std::vector<Detection> unmatched = suppress(both.actual.detections, kSuppressionOverlap);
  TaskTally tally{.weight = static_cast<double>(wanted.size() + unmatched.size()) / 2,
                  .cases = wanted.size()};
  for (const Detection& detection : wanted) {
    tally.also_matched = both.expected.mask         ? "masks"
                         : both.expected.key_points ? "key points"
                         : detection.angle          ? "angles"
                                                    : "";
    const auto nearest = std::ranges::max_element(
        unmatched, {}, [&](const Detection& other) { return overlap(detection, other); });
    if (nearest == unmatched.end() || !(overlap(detection, *nearest) > kMatchOverlap) ||
        !details_match(both, detection, *nearest))
      continue;
    unmatched.erase(nearest);
    tally.value += 1;
  }
  return tally;
}

}  // namespace onnxq
