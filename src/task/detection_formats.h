// Reading detections from the outputs of the common detectors.
#pragma once

#include <array>
#include <functional>

#include "task/task.h"

namespace onnxq {

using Box = std::array<float, 4>;  ///< Left, top, right, bottom.

struct Detection {
  Box box{};
  float score = 0;
  int64_t kind = 0;
  int64_t image = 0;
  size_t row = 0;              ///< Among the candidates of all images.
  std::optional<float> angle;  ///< In radians, by which the box is turned about its centre.
};

struct KeyPoint {
  float x = 0;
  float y = 0;
  float confidence = 1;
};

/// One model's answer. Masks and key points are only read for the detections that match.
struct Findings {
  std::vector<Detection> detections;
  /// Whether each pixel of a region belongs to the object. Empty without masks.
  std::function<std::vector<bool>(const Detection&, const Box& region)> mask;
  std::function<std::vector<KeyPoint>(const Detection&)> key_points;  ///< Likewise.
  size_t classes = 0;              ///< 0 if the outputs do not tell.
  bool needs_suppression = false;  ///< The model gives several candidates for each object.
};

struct Detections {
  Findings expected;
  Findings actual;
};

/// Those that score above `threshold`, before suppression. The float model's outputs tell the
/// format.
Detections read_detections(const Task& task, const Answers& answers, float threshold);

/// Drops each that overlaps a better one of its class by this much. The best come first.
std::vector<Detection> suppress(std::vector<Detection> candidates, float least_overlap);

}  // namespace onnxq
