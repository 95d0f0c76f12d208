// One figure for one sample, by which to choose among candidates.
#pragma once

#include "measure/output_error.h"

namespace onnxq {

/// Logits that level off where a probability no longer matters, and their derivatives.
Tensor logits_of(const Tensor& probabilities);
Tensor logit_slopes(const Tensor& probabilities);

/// The worst output's SQNR, with probabilities taken as logits. `tally` is what `compare_outputs`
/// gave for the same arguments.
double typical_sqnr_db(const std::vector<Criterion>& judged, const Sample& sample,
                       std::vector<Tensor> reference, std::vector<Tensor> candidate,
                       SampleTally tally);

}  // namespace onnxq
