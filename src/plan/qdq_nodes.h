// Reading the QuantizeLinear and DequantizeLinear nodes of a model.
#pragma once

#include "graph/model.h"
#include "numerics/encoding.h"

namespace onnxq {

/// ONNX Runtime has its own pair in com.microsoft, for 4 and 16 bits before opset 21.
inline bool is_quantize(const Node& node) { return node.op == "QuantizeLinear"; }
inline bool is_dequantize(const Node& node) { return node.op == "DequantizeLinear"; }

/// The type that a Q node writes or a DQ node reads.
DataType code_type(const Model& model, const Node& node);

/// The encoding of a Q or DQ node, with the full range of its type. Nothing if its parameters are
/// not constant, are per block, or are for a type that is not an integer of whole bytes.
std::optional<Encoding> read_encoding(const Model& model, const Node& node);

}  // namespace onnxq
