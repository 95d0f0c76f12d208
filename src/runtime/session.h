// A model loaded in ONNX Runtime.
#pragma once

#include "graph/model.h"
#include "onnxq/error.h"
#include "onnxq/samples.h"
#include "runtime/probe.h"
#include "runtime/runtime.h"

namespace onnxq {

/// The runtime failed while running a model on a sample.
class InferenceError : public Error {
 public:
  using Error::Error;
};

enum class Optimization {
  none,
  /// Q/DQ pairs run as written, between float kernels that are otherwise optimized.
  simulate_integers,
  all,
};

struct SessionOptions {
  Optimization optimization = Optimization::all;
  /// If set, the runtime saves its optimized graph here.
  std::filesystem::path optimized_model;
  /// If set, the runtime profiles its runs into a file whose name starts with this.
  std::filesystem::path profile_prefix;
};

/// Each run uses only its caller's thread, so its result does not depend on the thread count, and
/// several may go on at once.
class Session {
 public:
  Session(const Runtime& runtime, const Model& model, const SessionOptions& options = {});

  /// The graph's outputs, in order. One that is not a numeric tensor has an undefined type.
  std::vector<Tensor> run(const Sample& sample, const Observer& observer = {},
                          const Filter& filter = {}) const;

  /// Stops profiling, and returns the file.
  std::filesystem::path end_profiling() const;

 private:
  struct State;
  std::shared_ptr<State> state_;
};

}  // namespace onnxq
