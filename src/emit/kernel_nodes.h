// What the passes that write integer operators share.
#pragma once

#include "graph/model.h"

namespace onnxq {

/// A tensor of codes, and the tensors that hold its parameters.
struct Coded {
  std::string codes;
  std::string scale;
  std::string zero_point;
};

/// `node` as another operator with other inputs, under ONNX Runtime's name for that: `NODE_quant`.
Node as_kernel(Model& model, Node node, std::string op, std::vector<std::string> inputs);

/// Appends MatMulInteger, Cast and Mul, which the runtime fuses, to write `output` for `node`.
void append_integer_product(Model& model, const Node& node, const Coded& left, const Coded& right,
                            const std::string& output, std::vector<Node>& nodes);

}  // namespace onnxq
