// Weights that are a widened or scaled form of another. Those of a large model are never stored:
// the original stays mapped in its own type, and whoever reads them computes the part it needs.
#pragma once

#include <array>
#include <functional>

#include "core/tensor.h"

namespace onnxq {

/// `source` as float32. A matrix is also multiplied by a factor for each row, and then by one for
/// each column, where those are given.
struct Derivation {
  Tensor source;
  std::array<std::vector<float>, 2> factors;
};

Tensor compute(const Derivation& derivation);

/// The computed weight while there is room for it in memory, and else a tensor that only holds the
/// derivation. That one can be read like any other, but is then kept in a temporary file, which
/// `computed`, `sliced` and `for_each_band` avoid.
Tensor derived(Derivation derivation);

/// Null for an ordinary tensor.
const Derivation* derivation_of(const Tensor& tensor);

/// An ordinary tensor with the same elements, which last as long as the result does.
Tensor computed(const Tensor& tensor);

/// Calls `visit` on consecutive rows of the first axis, as ordinary tensors, until all are seen.
void for_each_band(const Tensor& tensor,
                   const std::function<void(const Tensor& band, size_t first_row)>& visit);

/// The elements of a tensor that holds a derivation, for as long as it lives.
const void* kept_elements(const Tensor& tensor);

}  // namespace onnxq
