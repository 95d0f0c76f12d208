// What the user gives as a model, as its samples, and to calibrate with.
#pragma once

#include "graph/model.h"
#include "onnxq/method.h"
#include "onnxq/samples.h"
#include "pipeline/job.h"

namespace onnxq {

/// The model file that `model` stands for; a folder must hold only one. A PaddleOCR folder also
/// sets the preprocessing, where `options` has none.
std::filesystem::path resolve_model(const std::filesystem::path& model, SampleOptions& options);

bool is_given(const SampleInput& input);
void require_samples(const SampleInput& calibration);
void check_percentile(double percentile);

/// A percentile other than the default, given without a method, asks for that method.
std::optional<Method> choose_method(const Job& job, std::optional<Method> method,
                                    double percentile);

/// Samples that can be fed to `model` as they are, its state included. Null if none are given.
Samples open_model_samples(const SampleInput& input, const SampleOptions& options,
                           const Model& model, const Runtime& runtime);

}  // namespace onnxq
