// The last touches to a model before it is written.
#pragma once

#include "graph/model.h"
#include "onnxq/quantize.h"

namespace onnxq {

/// With fresh types, the lowest versions at which it means the same, and its provenance. The plain
/// effort keeps to ONNX Runtime's names throughout. Others drop those of generated Q/DQ nodes,
/// which are a good share of a small file.
Model finish(Model model, Effort effort);

/// With room for what only the end of the run adds: its flags, and the places of external weights.
uint64_t size_when_written(const Model& finished);

}  // namespace onnxq
