// Which nodes run in integers.
#pragma once

#include "plan/objections.h"

namespace onnxq {

struct Regions {
  std::unordered_set<const Node*> integer;
  std::unordered_map<const Node*, Objection> left_float;
  /// The tensors that an integer node reads or writes as codes.
  NameSet coded;
  /// Those that an integer node writes.
  NameSet born_coded;
  /// For a float Add that a runtime joins to the layer before it, the slot of its other input.
  std::unordered_map<const Node*, size_t> skip_inputs;
};

/// Layers run in integers unless something objects. Any other operator joins them only if it lies
/// on an unbroken integer path from one to another: elsewhere it would add a rounding, and a
/// conversion would be needed all the same. So masks, shape arithmetic and decode tails stay float.
Regions find_regions(const Survey& survey);

}  // namespace onnxq
