// The graph that ONNX Runtime makes of a model, which it only tells by saving it to a file.
#pragma once

#include "core/files.h"
#include "runtime/session.h"

namespace onnxq {

struct SavedGraph {
  TemporaryPath folder;
  Session session;
  Model optimized;
};

/// With `profiles`, the session times its kernels. Throws a `ScratchError` if the model loads but
/// cannot be saved.
SavedGraph save_optimized_graph(const Runtime& runtime, const Model& model, bool profiles = false);

}  // namespace onnxq
