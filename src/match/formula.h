// Exporters order the terms of a function such as GELU in too many ways to list. So the arithmetic
// that leads to a tensor is evaluated at some points, and compared with the function.
#pragma once

#include "graph/index.h"

namespace onnxq::match {

struct Formula {
  std::string argument;
  std::vector<const Node*> nodes;  ///< In topological order.
};

/// The few elementwise nodes by which `result` is `function` of one tensor, if there are such.
std::optional<Formula> find_formula(const Model& model, const Index& index,
                                    const std::string& result, double (*function)(double));

}  // namespace onnxq::match
