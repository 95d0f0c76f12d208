// Which of a decoder's rotations pay, by the sensitivities of the model with and without them.
#pragma once

#include "choose/variants.h"
#include "rotate/rotate.h"

namespace onnxq {

/// Those that the model and the constraints allow, and that some open form could gain by.
std::vector<RotationSite> possible_rotations(const Study& study);

/// Sets `study.rotated`, and gives its new tensors their sizes.
void choose_rotations(Study& study, std::vector<RotationSite> sites);

}  // namespace onnxq
