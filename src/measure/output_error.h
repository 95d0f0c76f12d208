// Accumulating the error of a model's outputs, sample by sample.
#pragma once

#include <functional>

#include "measure/criteria.h"
#include "numerics/error.h"
#include "onnxq/samples.h"
#include "onnxq/verification.h"

namespace onnxq {

/// One criterion's sums, over one sample or several.
struct OutputTally {
  ErrorSums whole;
  std::vector<ErrorSums> parts;
  std::vector<double> part_sizes;
  /// Rows for class scores, elements for integers.
  double compared = 0;
  double agreed = 0;
  bool is_exact = false;  ///< It holds integers or text.
};

using SampleTally = std::vector<OutputTally>;

/// `reference` holds the outputs of `Criteria::reference`. Positions that the sample's
/// mask marks as padding are left out.
SampleTally compare_outputs(const std::vector<Criterion>& judged, const Sample& sample,
                            std::span<const Tensor> reference, std::span<const Tensor> candidate);

/// `tallies` are by sample, and `describe` names one.
std::vector<OutputError> summarize(const std::vector<Criterion>& judged,
                                   std::span<const SampleTally> tallies,
                                   const std::function<std::string(size_t)>& describe = {});

}  // namespace onnxq
