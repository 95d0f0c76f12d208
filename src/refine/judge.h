// Scoring candidates on samples that they were not fitted to, as the runtime really runs them.
#pragma once

#include "analyze/output_error.h"
#include "refine/draft.h"
#include "runtime/session.h"

namespace onnxq {

struct Score {
  /// The mean over the samples of the worst output's SQNR, with probabilities as logits. The usual
  /// SQNR would let the few values near a decision boundary choose between candidates.
  double typical_db = 0;
  std::vector<OutputError> outputs;
};

class Judge {
 public:
  Judge(const Runtime& runtime, const Model& prepared, Samples samples);

  Score score(const Draft& draft) const;

 private:
  Runtime runtime_;
  Samples samples_;
  std::vector<Criterion> judged_;
  /// The float model's outputs for the first samples, and the model itself if they did not all fit.
  std::vector<std::vector<Tensor>> remembered_;
  std::optional<Session> reference_;
};

}  // namespace onnxq
