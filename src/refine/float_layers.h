// Which layers to return to float first: those that cause much of the error and little of the time.
#pragma once

#include "onnxq/samples.h"
#include "refine/draft.h"
#include "runtime/runtime.h"

namespace onnxq {

/// Layers that go to float together, since the rounding between two stays while either is integer.
struct Remedy {
  std::vector<std::string> layers;
  double noise_share = 0;  ///< Of the error at the outputs.
  double time_share = 0;
};

struct Remedies {
  std::vector<Remedy> ranked;  ///< Most noise for its time first.
  /// Every node with 8-bit weights, by falling noise from those weights.
  std::vector<std::string> weights;
};

/// The static cost of each integer layer and table, in graph order, as a share of all of them.
std::vector<std::pair<std::string, double>> time_shares(const Draft& draft,
                                                        const Statistics& statistics);

/// The first few integer layers, if they are too thin to gain from integers and a small part of the
/// whole. In float they need no further conversion, and the input is not rounded a second time.
std::vector<std::string> thin_stem(const Draft& draft, const Statistics& statistics);

enum class Search { hot_spots, every_layer };

/// `model` is the float model that `draft` was planned from.
Remedies rank_remedies(const Runtime& runtime, const Model& model, const Draft& draft,
                       const Statistics& statistics, const SampleSource& samples, Search search);

}  // namespace onnxq
