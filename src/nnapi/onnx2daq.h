// What DNNLibrary's converter accepts, as its tools/onnx2daq/OnnxConverter.cpp has it.
#pragma once

#include "graph/model.h"

namespace onnxq {

/// Why onnx2daq would abort on this node of the main graph, or misread it; empty if it would not.
std::string_view obstacle_to_onnx2daq(const Model& model, const Node& node);

}  // namespace onnxq
