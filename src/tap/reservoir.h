// Which runs to keep, without knowing how many will come. Each run draws a random key and those
// with the lowest keys stay, so at any time they are an even draw from all runs so far.
#pragma once

#include <vector>

#include "tap/ledger.h"

namespace onnxq::tap {

struct Dropped {
  size_t model = 0;
  uint64_t number = 0;
};

/// Whether the run is to be stored. The files of the runs that made room for it must go first.
/// The ledger must be locked, as for the next two.
bool admit(Ledger& ledger, size_t model, const KeptRun& run, std::vector<Dropped>& dropped);

/// Null if the run is not, or no longer, kept.
KeptRun* find_kept(ModelEntry& entry, uint64_t number);
void forget(ModelEntry& entry, KeptRun& run);

}  // namespace onnxq::tap
