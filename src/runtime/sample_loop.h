// Running something on every sample, on as many threads as the CPU and memory allow.
#pragma once

#include "core/parallel.h"
#include "data/source.h"
#include "graph/model.h"
#include "runtime/runtime.h"

namespace onnxq {

std::vector<InputSpec> input_specs(const Model& model);

using SampleWork = std::function<Commit(size_t index, const Sample& sample)>;

/// Loads each sample and calls `work`, in parallel; the commits run in sample order. Reports
/// progress as `stage`, unless that is empty, and names the sample on which inference fails.
void for_each_sample(const Runtime& runtime, const SampleSource& samples, std::string_view stage,
                     const SampleWork& work);

/// How many of `threads` fit in `spare_bytes`, given that one already holds its `bytes_each`.
int affordable_workers(int threads, uint64_t bytes_each, uint64_t spare_bytes);

}  // namespace onnxq
