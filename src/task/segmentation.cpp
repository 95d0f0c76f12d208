// Intersection over union of the two models' masks, summed over all classes but class 0, which is
// the background. A single channel is cut at a threshold; of several, each pixel takes the best.
#include <algorithm>
#include <cmath>
#include <ranges>

#include "task/outputs.h"

namespace onnxq {
namespace {

std::vector<int64_t> pixel_classes(const Tensor& map,
                                   const std::function<int64_t(float)>& class_of) {
  return {std::from_range, std::views::transform(map.values<float>(), class_of)};
}

}  // namespace

TaskTally score_segmentation(const Task& task, const Answers& answers) {
  const auto [expected, actual] =
      pick_output(answers, "mask", "a mask or a map of class scores",
                  [](const Tensor& tensor) { return tensor.rank() >= 3; });
  const std::span<const float> values = expected.values<float>();
  const Shape& shape = expected.shape;
  const bool holds_labels =
      std::ranges::all_of(values, [](float value) { return value == std::round(value); }) &&
      !are_probabilities(values);
  // Channels come last where the two axes before them are a square.
  const bool is_last = expected.rank() == 4 && shape[1] == shape[2] && shape[2] != shape[3];
  const int class_axis = is_last ? 3 : 1;
  const double probability = task.mask_threshold;
  const double threshold =
      are_probabilities(values) ? probability : std::log(probability / (1 - probability));
  const auto classes_of = [&](const Tensor& map) {
    if (expected.rank() > 3 && shape[class_axis] > 1) return best_classes(map, class_axis);
    return pixel_classes(map, [&](float value) {
      return holds_labels ? std::llround(value) : value > threshold ? 1 : 0;
    });
  };
  const std::vector<int64_t> wanted = classes_of(expected);
  const std::vector<int64_t> got = classes_of(actual);
  TaskTally tally;
  for (size_t i = 0; i < wanted.size(); ++i) {
    // A pixel on which the two differ lies in the union of each of its classes.
    const int classes = (wanted[i] != 0 ? 1 : 0) + (got[i] != 0 && got[i] != wanted[i] ? 1 : 0);
    tally.weight += classes;
    tally.value += wanted[i] == got[i] ? classes : 0;
  }
  tally.cases = std::ranges::any_of(wanted, [](int64_t kind) { return kind != 0; }) ? 1 : 0;
  return tally;
}

}  // namespace onnxq
