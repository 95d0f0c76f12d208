// Stand-ins for the functions of ONNX Runtime's C API that load and run models.
#pragma once

#include <onnxruntime_c_api.h>

#include <cstddef>

namespace onnxq::tap {

/// A process may hold several copies of ONNX Runtime.
constexpr size_t kMostRuntimes = 4;

/// Makes `table`, a copy of `real`, report to the tap. `slot` is another for each runtime.
void hook_functions(size_t slot, const OrtApi& real, OrtApi& table);

}  // namespace onnxq::tap
