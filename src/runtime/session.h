// A model loaded in ONNX Runtime.
#pragma once

#include "graph/model.h"
#include "onnxq/error.h"
#include "onnxq/samples.h"
#include "onnxq/verification.h"
#include "runtime/probe.h"
#include "runtime/runtime.h"

namespace onnxq {

/// The runtime failed to load a model, or to run it on `sample`.
class RuntimeFailure : public Error {
 public:
  struct Cause {
    std::string reason;  ///< In the runtime's own words.
    std::optional<Sample> sample;
  };
  RuntimeFailure(const std::string& message, Cause cause)
      : Error(message), cause_(std::make_shared<Cause>(std::move(cause))) {}
  const Cause& cause() const { return *cause_; }

 private:
  std::shared_ptr<const Cause> cause_;  // Copying an exception must not throw.
};

/// A failure to run, before the sample has been named.
class InferenceError : public RuntimeFailure {
 public:
  using RuntimeFailure::RuntimeFailure;
};

/// A failure to load a valid model: the provider has no kernel for one of its nodes.
class MissingKernel : public RuntimeFailure {
 public:
  using RuntimeFailure::RuntimeFailure;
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
  /// If set, the runtime reads this file itself, and the model only names its inputs and outputs.
  std::filesystem::path file;
  /// For the many small sessions of a `Device`: each run allocates its own memory, which its
  /// outputs alone keep alive.
  bool keeps_no_memory = false;
};

/// Each run uses `Runtime::threads_per_run` threads, and several runs may go on at once.
class Session {
 public:
  Session(const Runtime& runtime, const Model& model, const SessionOptions& options = {});

  /// The graph's outputs, in order. A sequence or a map comes as one tensor of its values,
  /// and an empty one has an undefined type. Random operators give the same numbers for a sample.
  std::vector<Tensor> run(const Sample& sample, const Observer& observer = {}) const;

  /// Nothing on the CPU, or where the runtime does not tell. `model` is the one that was loaded.
  std::optional<Placement> placement(const Model& model) const;

  /// Stops profiling, and returns the file.
  std::filesystem::path end_profiling() const;

 private:
  struct State;
  std::shared_ptr<State> state_;
};

}  // namespace onnxq
