// `--max-label-drop` as a limit of the budget.
#pragma once

#include "choose/budget.h"
#include "labels/labels.h"

namespace onnxq {

/// Does nothing without the option.
void limit_label_drop(Budget& budget, const Runtime& runtime, const QuantizeOptions& options,
                      const LabelScorer& score);

}  // namespace onnxq
