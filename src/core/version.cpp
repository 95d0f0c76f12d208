#include "onnxq/process.h"

namespace onnxq {

std::string_view version() { return ONNXQ_VERSION; }

}  // namespace onnxq
