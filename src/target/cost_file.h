// The file in which `onnxq costs` keeps a device's prices. docs/targets.md has its format.
#pragma once

#include "target/target.h"

namespace onnxq {

struct CostFile {
  TargetName target = TargetName::ort_cpu;
  std::string measured_on;
  std::vector<WorkCost> rows;
};

/// `ort-vnni` has the kernels of `ort-cpu`, so one file serves both.
TargetName with_same_costs(TargetName name);

CostFile parse_cost_file(std::string_view text);
std::string format_cost_file(const CostFile& file);

/// The target's costs with the prices in the file, which must have been measured for it.
Costs load_costs(const std::filesystem::path& path, const Target& target);

}  // namespace onnxq
