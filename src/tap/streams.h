// Telling which runs are steps of one stream or one generation. A run continues an earlier one if
//
// - an input is an output of that run, as a recurrent state or a cache is;
// - an input has the shape that such an output grew to, as a cache that beam search reordered; or
// - its tokens are that run's, and one more.
#pragma once

#include <span>

#include "tap/ledger.h"
#include "tap/tap.h"

namespace onnxq::tap {

/// Sets the run's stream and episode. Both functions lock the ledger.
void find_stream(Ledger& ledger, Run& run, std::span<const Value> inputs);
void mark_outputs(Ledger& ledger, const Run& run, std::span<const Value> outputs);

}  // namespace onnxq::tap
