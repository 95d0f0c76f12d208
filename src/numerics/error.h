// Measures of how far an approximation is from its reference.
#pragma once

#include "numerics/kernels.h"

namespace onnxq {

ErrorSums& operator+=(ErrorSums& total, const ErrorSums& part);

/// 20 log10(|x| / |x - y|), each norm at least 2^-52 as in ONNX Runtime's debugger. Always finite.
double sqnr_db(const ErrorSums& sums);

/// 1 if both are all zero.
double cosine(const ErrorSums& sums);

}  // namespace onnxq
