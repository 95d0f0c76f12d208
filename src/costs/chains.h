// Small models that repeat one kind of work, from whose times its price follows.
#pragma once

#include <functional>

#include "graph/model.h"
#include "target/costs.h"

namespace onnxq {

/// A shape of the models' input `x`, and what each repeat of the work then does.
struct ChainRun {
  Shape shape;
  Load load;
};

/// Two models that differ only in how often they do the work. The difference of their times is free
/// of what a call and the ends of a model take.
struct ChainPair {
  Model shorter;
  Model longer;
  int further_repeats = 1;
  std::vector<ChainRun> runs;  ///< The last is the largest.
};

struct ChainSeries {
  Work work = Work::dense;
  /// The work is timed in the forms in which the target has a kernel for this operator.
  std::string_view op;
  std::function<std::vector<ChainPair>(Work)> make;
};

/// One for each kind of work.
std::vector<ChainSeries> chain_series();

/// The same values on every call, as they might come out of a layer.
Tensor chain_input(const Shape& shape);

}  // namespace onnxq
