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

/// A tensor's codes after each row was divided by its largest magnitude, which `peaks` holds.
struct CodedRows {
  Coded coded;
  std::string peaks;
};

CodedRows append_row_codes(Model& model, const std::string& name, std::vector<Node>& nodes);

/// Like `append_integer_product`, with a scale for each row.
void append_row_product(Model& model, const Node& node, const CodedRows& left, const Coded& right,
                        const std::string& output, std::vector<Node>& nodes);

}  // namespace onnxq
