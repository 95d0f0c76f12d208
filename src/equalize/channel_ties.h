// Which channels can be divided by a factor without changing the model's function, and which must
// then share that factor.
//
// A layer or a LayerNorm can write x / t in place of x, and a layer that reads it can multiply its
// weights by t. In between, t passes through whatever is positively homogeneous (Relu, pools, the
// product with a gate, a Split or a shuffle), ties the channels that an Add joins, and is pinned to
// 1 by anything else.
#pragma once

#include <functional>

#include "graph/model.h"

namespace onnxq {

struct TiedTensor {
  std::string name;
  std::vector<size_t> factors;  ///< For each channel, which factor divides it.
  int axis = 1;
  std::vector<const Node*> layers;  ///< Those that read it.
  /// The tensor itself stays as it is, and its layers read it through a new Mul.
  bool through_new_node = false;
  /// Scaling it takes a further operator at run time.
  bool costs_time = false;
  /// Earlier tensors that hold the same values in another shape, and are scaled with it.
  std::vector<std::string> passes;
};

/// What a node, other than a layer, must do when its tensors are scaled.
enum class Adjustment {
  divide_constants,  ///< It makes or shifts its output with constants.
  restore_input,     ///< It is a gate, which needs the real values.
  divide_output,     ///< It ends a gated activation, and a new Mul follows it.
  keep_ceiling,      ///< It is a Clip from 0, whose upper bound cannot follow the factors.
};

struct ChannelTies {
  std::vector<TiedTensor> tensors;
  std::vector<bool> pinned;  ///< By factor.
  std::vector<bool> under_ceiling;
  NameMap<Adjustment> adjustments;  ///< By node name.
};

/// Where the factors of x * g(x) start. A runtime that rounds x needs them before that. One that
/// fuses the whole activation into its layer would no longer recognise it, and can fuse a Mul too.
enum class GateFactors { before, after };

/// The nodes that `is_kept` accepts are left exactly as they are, and so are their tensors.
ChannelTies find_channel_ties(const Model& model, const NodeTest& is_kept = {},
                              GateFactors gates = GateFactors::before);

}  // namespace onnxq
