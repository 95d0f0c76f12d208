// The steps of emitting, one per file of the same name, in the order in which they run.
#pragma once

#include "plan/plan.h"

namespace onnxq {

/// Replaces the nodes whose kernels read weights as codes: dynamic ones, and MatMulNBits.
void write_weight_kernels(Model& model, const Plan& plan);

/// The QDQ form: float operators between QuantizeLinear and DequantizeLinear, which a runtime fuses
/// into integer kernels. Names follow ONNX Runtime's quantizer, so that its debugger reads them.
void write_pairs(Model& model, const Plan& plan);

/// Throws an internal error unless the pairs are what integer kernels take for granted. A runtime
/// that fuses them checks none of it, and computes wrong numbers.
void check_pairs(const Model& model, const Plan& plan);

/// Fuses each integer node with its pairs, as ONNX Runtime would when it loads the model.
void lower_to_qlinear(Model& model, const Plan& plan);

/// Gives each consumer of a pair a copy of its own.
void dedicate_pairs(Model& model, const Plan& plan);

/// ONNX Runtime rewrites a QDQ graph before it fuses it. These keep it from undoing the plan.
void add_fusion_guards(Model& model, const Plan& plan);

/// Stores once the codes that several constants hold, alike or transposed.
void share_codes(Model& model);

/// Lowers the codes of each symmetric int8 weight by one, and its zero points with them.
void offset_weights(Model& model);

/// Gives each Q and DQ the zero point that it would have by default.
void spell_zero_points(Model& model);

/// Runs in float16 the nodes whose outputs the layout lists, with Casts at the borders.
void narrow_to_float16(Model& model, const Plan& plan);

}  // namespace onnxq
