// One part of an encoder-decoder, such as Whisper, can only be judged by what the whole writes.
#pragma once

#include "graph/model.h"
#include "onnxq/quantize.h"
#include "runtime/runtime.h"
#include "task/task.h"

namespace onnxq {

/// A model's outputs for a sample. It is called on several threads.
using Runner = std::function<Sample(const Sample&)>;

struct Transcriber {
  Samples samples;  ///< Those of `--eval`, as the encoder takes them.
  /// Decodes greedily with a version of the part, and the other parts as they are in its folder.
  std::function<Runner(const Runtime&, const Model& part)> load;
  std::function<std::string(const Answers&)> read;  ///< The text of the `actual` answer.
};

/// Nothing unless `model` is such a part.
std::optional<Transcriber> open_transcriber(const Runtime& runtime, const QuantizeOptions& options,
                                            const Model& model);

}  // namespace onnxq
