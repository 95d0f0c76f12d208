// How long a model takes, from the sizes of its tensors and the target's costs. No clock is read.
#pragma once

#include "calibrate/statistics.h"
#include "fit/draft.h"

namespace onnxq {

/// Nanoseconds for one node.
struct NodeTime {
  double in_float = 0;
  double in_integers = 0;
};

struct Workload {
  NameMap<NodeTime> nodes;      ///< By node name.
  NameMap<double> conversions;  ///< By tensor: the time to quantize or to dequantize it.
};

/// `statistics` gives the sizes of the tensors that it has, and the others follow from those.
Workload estimate_workload(const Model& model, const Statistics& statistics, const Costs& costs);

/// Nanoseconds for the whole model, conversions included. An empty plan gives the float model's.
double estimate_time(const Model& model, const Plan& plan, const Workload& workload);

/// The tensors that a node reads or writes as codes.
std::vector<std::string> coded_tensors(const Plan& plan, const Node& node);

/// Whether the node does more with its inputs than look at their shapes.
bool reads_values(const Node& node);

}  // namespace onnxq
