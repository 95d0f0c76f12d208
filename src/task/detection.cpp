// F1 of the quantized model's detections against the float model's, after suppression. Two match
// if they have one class and overlap by more than half, as in PASCAL VOC.
#include "task/detection_formats.h"

namespace onnxq {
namespace {

constexpr float kLeastScore = 0.3F;
constexpr float kSuppressionOverlap = 0.45F;
constexpr float kMatchOverlap = 0.5F;
constexpr size_t kMostCandidates = 3000;

/// Intersection over union; 0 across images and classes.
float overlap(const Detection& a, const Detection& b) {
  if (a.kind != b.kind || a.image != b.image) return 0;
  if (a.box == b.box) return 1;  // Even if they are empty.
  const auto area = [](float left, float top, float right, float bottom) {
    return std::max(right - left, 0.0F) * std::max(bottom - top, 0.0F);
  };
  const float common = area(std::max(a.box[0], b.box[0]), std::max(a.box[1], b.box[1]),
                            std::min(a.box[2], b.box[2]), std::min(a.box[3], b.box[3]));
  return common > 0 ? common / (std::apply(area, a.box) + std::apply(area, b.box) - common) : 0;
}

/// Best first.
std::vector<Detection> suppress(std::vector<Detection> candidates) {
  std::ranges::stable_sort(candidates, std::greater(), &Detection::score);
  candidates.resize(std::min(candidates.size(), kMostCandidates));
  std::vector<Detection> kept;
  for (const Detection& candidate : candidates) {
    const auto covers = [&](const Detection& other) {
      return overlap(candidate, other) >= kSuppressionOverlap;
    };
    if (std::ranges::none_of(kept, covers)) kept.push_back(candidate);
  }
  return kept;
}

}  // namespace

TaskTally score_detection(const Task& /*task*/, const Answers& answers) {
  Detections both = read_detections(answers, kLeastScore);
  const std::vector<Detection> wanted = suppress(std::move(both.expected));
  std::vector<Detection> unmatched = suppress(std::move(both.actual));
  TaskTally tally{.weight = static_cast<double>(wanted.size() + unmatched.size()) / 2};
  for (const Detection& detection : wanted) {
    const auto nearest = std::ranges::max_element(
        unmatched, {}, [&](const Detection& other) { return overlap(detection, other); });
    if (nearest == unmatched.end() || !(overlap(detection, *nearest) > kMatchOverlap)) continue;
    unmatched.erase(nearest);
    tally.value += 1;
  }
  return tally;
}

}  // namespace onnxq
