// Ranges for all the float32 tensors of the user's model. TensorRT wants those, while the prepared
// model has fewer and only some are observed, so this is a pass of its own.
#pragma once

#include "calibrate/ranges.h"
#include "runtime/session.h"

namespace onnxq {

/// No range holds a mask value such as -3.4e38, so quantizing to it would remove the mask.
enum class MaskedTensors { kept, left_out };

std::map<std::string, Range> ranges_of_every_tensor(const Runtime& runtime, Model model,
                                                    const SampleSource& samples,
                                                    const RangeRule& rule, MaskedTensors masked);

/// The mean over the samples of each one's lowest value, and of its highest, without masks.
std::map<std::string, Range> mean_ranges_of_every_tensor(const Runtime& runtime, Model model,
                                                         const SampleSource& samples);

}  // namespace onnxq
