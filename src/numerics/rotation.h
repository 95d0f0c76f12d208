// A fixed orthogonal matrix of any size that spreads each entry of a vector over all of them.
#pragma once

#include "core/tensor.h"

namespace onnxq {

/// Some positions of an axis, in runs that are each turned by themselves.
struct Runs {
  size_t first = 0;
  size_t count = 0;  ///< Of positions; a multiple of `size`.
  size_t size = 0;
};

/// The float matrix with each vector v along `axis` replaced by v R. Here R is random signs times
/// the Kronecker product of a Hartley matrix with a Hadamard matrix, whose size is the largest
/// power of two in `runs.size`. It is never formed, so an entry costs only some dozens of
/// additions.
///
/// With `kept_as` float16 the result is derived from such values and a factor for each vector. That
/// halves what a large model takes on disk, for an error 30 dB under that of 8-bit codes.
Tensor rotated(const Tensor& matrix, int axis, Runs runs, int threads = 1,
               DataType kept_as = DataType::float32);

/// R itself.
Tensor rotation_matrix(size_t size);

Tensor identity_matrix(size_t size);

}  // namespace onnxq
