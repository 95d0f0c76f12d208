// Which of a decoder's rotations pay, by the sensitivities of the model with and without them.
#pragma once

#include "choose/variants.h"

namespace onnxq {

/// Whether the model has any, the constraints allow them, and some open form could gain by them.
bool may_rotate(const Study& study);

/// Sets `study.rotated`, and gives its new tensors their sizes.
void choose_rotations(Study& study);

}  // namespace onnxq
