// The constants that a quantized model stores as codes, and their values once restored.
#pragma once

#include "graph/index.h"
#include "numerics/encoding.h"
#include "runtime/runtime.h"

namespace onnxq {

/// Restored by DequantizeLinear, by a Q/DQ pair on a float constant, or by Cast and Mul.
struct StoredConstant {
  std::string stored;              ///< The constant in the file.
  std::vector<const Node*> steps;  ///< The nodes that restore it.
  std::string factor;              ///< The constant of a Mul.

  /// What its user reads. A table has no steps: Gather takes codes, which are restored after it.
  const std::string& restored() const { return steps.empty() ? stored : steps.back()->output(); }
};

std::vector<StoredConstant> find_stored_constants(const Model& model, const Index& index);

struct RestoredConstant {
  Tensor values;
  DataType code_type = DataType::undefined;
  /// These two only for an encoding that `read_encoding` knows; the runtime restores the others.
  std::optional<Tensor> codes;
  std::optional<Encoding> encoding;
};

RestoredConstant restore(const Runtime& runtime, const Model& model,
                         const StoredConstant& constant);

}  // namespace onnxq
