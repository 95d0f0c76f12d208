// How long a model takes, from the sizes of its tensors and the target's costs. No clock is read.
#pragma once

#include "calibrate/statistics.h"
#include "target/costs.h"

namespace onnxq {

struct Workload {
  Costs costs;
  NameMap<Load> nodes;    ///< By name.
  NameSet joined;         ///< The nodes whose work a float Conv does as it writes its output.
  NameMap<double> sizes;  ///< In elements, of float activations.
  NameSet images;         ///< Those whose layout changes along with their type.

  /// Nanoseconds for one node, for quantizing or dequantizing one tensor, and for the whole model
  /// in the costs' reference form.
  double time(const Node& node, Form form) const;
  double conversion(const std::string& tensor) const;
  double reference_time(const Model& model) const;
};

/// A decoder's usual run is the mean of those for a prompt and its reply.
enum class Extent { usual_run, sample };

/// `statistics` gives the sizes of the tensors that it has, and the others follow from those.
Workload estimate_workload(const Model& model, const Statistics& statistics, Costs costs,
                           Extent extent = Extent::usual_run);

/// Whether the node does more with its inputs than look at their shapes.
bool reads_values(const Node& node);

/// Whether the model keeps a cache from one token to the next.
bool is_decoder(const Model& model);

}  // namespace onnxq
