// Timing models here, or through a program of the user's.
#pragma once

#include "graph/model.h"
#include "runtime/runtime.h"

namespace onnxq {

/// Models that take turns on one thread, so that a busy or throttled moment slows all alike.
struct Heat {
  std::vector<Model> models;
  std::vector<Shape> shapes;  ///< Of their input `x`.
};

/// For each shape of each heat in order, the least nanoseconds of each of its models.
using HeatTimes = std::vector<std::vector<double>>;

HeatTimes time_here(const Runtime& runtime, std::span<const Heat> heats);

/// docs/targets.md has what passes between onnxq and the program.
HeatTimes time_by_program(const std::filesystem::path& program, const Monitor& monitor,
                          std::span<const Heat> heats);

}  // namespace onnxq
