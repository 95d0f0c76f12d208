// Reading detections from the outputs of the common detectors.
#pragma once

#include <array>

#include "task/task.h"

namespace onnxq {

struct Detection {
  std::array<float, 4> box{};  ///< Left, top, right, bottom.
  float score = 0;
  int64_t kind = 0;
  int64_t image = 0;
};

struct Detections {
  std::vector<Detection> expected;
  std::vector<Detection> actual;
};

/// Those that score above `threshold`, before suppression. The float model's outputs tell the
/// format.
Detections read_detections(const Answers& answers, float threshold);

}  // namespace onnxq
