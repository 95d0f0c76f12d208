// A model that runs on several samples a stretch at a time, so that a layer's weights can change
// after its input is known and before it runs.
#pragma once

#include "core/files.h"
#include "graph/index.h"
#include "runtime/session.h"

namespace onnxq {

/// Whether every value in the main graph is a tensor, which is all that a staged run can carry.
bool can_run_in_stages(const Model& model);

class StagedRun {
 public:
  /// The constants of `model` may change until a node that reads them has run.
  StagedRun(Runtime runtime, const Model& model, const SampleSource& samples);

  /// Runs what `tensor` depends on, unless that has run.
  void advance_to(const std::string& tensor);

  /// For a tensor that the run has advanced to, and that a node still has to read.
  Tensor value(const std::string& tensor, size_t sample) const;

 private:
  /// Held in memory, or in a file once the run holds too much.
  struct Held {
    Tensor tensor;
    std::optional<TemporaryPath> file;
  };

  Held hold(const Tensor& tensor, bool spills) const;
  std::vector<const Node*> pending_ancestors(const std::string& tensor) const;
  Model cut_stretch(const std::vector<const Node*>& nodes);
  bool is_still_read(const std::string& tensor) const;
  uint64_t bytes_in_memory() const;

  Runtime runtime_;
  const Model& model_;
  size_t sample_count_;
  NameMap<const Node*> producers_;
  NameMap<size_t> waiting_readers_;
  std::unordered_set<const Node*> done_;
  TemporaryPath folder_ = TemporaryPath::folder();
  NameMap<std::vector<Held>> live_;  ///< By tensor, then by sample.
};

}  // namespace onnxq
