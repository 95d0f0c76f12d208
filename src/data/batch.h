// Grouping single samples for a model whose batch size is fixed.
#pragma once

#include "data/reader.h"

namespace onnxq {

struct FixedBatch {
  size_t size = 1;
  InputSpecs single;  ///< The inputs as they would be with a batch of one.
};

/// The grouping that `sample` needs: none if it fits the model as it is, or would not fit anyway.
FixedBatch find_fixed_batch(const Sample& sample, const InputSpecs& inputs);

/// Joins samples that fit `batch.single`. The last group is filled up from the first samples.
Reader group_samples(const Reader& reader, const FixedBatch& batch, const InputSpecs& inputs);

}  // namespace onnxq
