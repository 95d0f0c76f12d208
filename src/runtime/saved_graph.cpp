#include "runtime/saved_graph.h"

#include "graph/io.h"

namespace onnxq {

SavedGraph save_optimized_graph(const Runtime& runtime, const Model& model, bool profiles) {
  const TemporaryPath folder = TemporaryPath::folder();
  SessionOptions options{.optimized_model = folder.path() / "optimized.onnx"};
  if (profiles) options.profile_prefix = folder.path() / "profile";
  try {
    return {folder, Session(runtime, model, options), load_model(options.optimized_model)};
  } catch (const Error&) {
    // The runtime words a failed write like any other failure to load, or leaves a file cut short.
    const Session throws_if_the_model_is_at_fault(runtime, model);
    fail_scratch("ONNX Runtime could not save its optimized graph");
  }
}

}  // namespace onnxq
