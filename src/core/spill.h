// Keeping tensors in temporary files, so that memory need not grow with the model or the samples.
#pragma once

#include "core/files.h"
#include "core/tensor.h"

namespace onnxq {

/// Writes the tensor's elements to a new file in `folder`.
TemporaryPath write_working_copy(const Tensor& tensor, const TemporaryPath& folder);

/// The same weight. The first 200 MB of those that are alive stay in memory, and further ones are
/// mapped from temporary files.
Tensor stowed(Tensor weight);

/// Whether `stowed` would keep a weight of this size in memory.
bool may_stay_in_memory(size_t bytes);

/// Hands back the memory of the mapped ones, until they are next read.
void release_stowed_pages();

}  // namespace onnxq
