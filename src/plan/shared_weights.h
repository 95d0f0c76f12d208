// One set of codes for a weight that several nodes read, directly or transposed.
#pragma once

#include "plan/survey.h"

namespace onnxq {

/// Readers that restore a weight to float can take any encoding, so they get that of the reader
/// with the most demands. The emitter then stores it once.
void share_encodings(const Survey& survey, Plan& plan);

}  // namespace onnxq
