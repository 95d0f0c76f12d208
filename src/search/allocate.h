// Which layers leave the integers, for the least sum of time and priced noise.
#pragma once

#include "search/noise.h"
#include "search/workload.h"

namespace onnxq {

/// The nodes that are better off in a slower, more exact form, in graph order, among those that
/// `draft` runs in integers. `price` is how many nanoseconds it is worth to be rid of all the
/// noise. A higher price only ever adds nodes.
std::vector<const Node*> nodes_to_spare(const Draft& draft, const Workload& workload,
                                        const Noise& noise, double price);

/// The names of the layers among them.
std::vector<std::string> layers_to_float(const Draft& draft, const Workload& workload,
                                         const Noise& noise = {}, double price = 0);

}  // namespace onnxq
