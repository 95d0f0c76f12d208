#include "tap/reservoir.h"

#include <span>

namespace onnxq::tap {
namespace {

std::span<KeptRun> kept_runs(ModelEntry& entry) { return {entry.kept.data(), entry.kept_count}; }

}  // namespace

KeptRun* find_kept(ModelEntry& entry, uint64_t number) {
  const std::span<KeptRun> runs = kept_runs(entry);
  const auto found = std::ranges::find(runs, number, &KeptRun::number);
  return found == runs.end() ? nullptr : &*found;
}

void forget(ModelEntry& entry, KeptRun& run) {
  entry.kept_bytes -= run.bytes;
  run = entry.kept[--entry.kept_count];
}

bool admit(Ledger& ledger, size_t model, const KeptRun& run, std::vector<Dropped>& dropped) {
  ModelEntry& own = ledger.models[model];
  if (own.key_limit != 0 && run.key >= own.key_limit) return false;
  if (run.bytes > ledger.most_bytes) {
    own.met_disk_limit = true;
    return false;
  }
  // Returns false if the new run is the one to go.
  const auto drop_highest = [&](size_t from) {
    ModelEntry& entry = ledger.models[from];
    const std::span<KeptRun> runs = kept_runs(entry);
    const auto highest = std::ranges::max_element(runs, {}, &KeptRun::key);
    if (from == model && (runs.empty() || highest->key < run.key)) {
      // With none kept, a later run may yet be small enough.
      if (!runs.empty()) entry.key_limit = run.key;
      return false;
    }
    entry.key_limit = highest->key;
    dropped.push_back({from, highest->number});
    forget(entry, *highest);
    return true;
  };
  if (own.kept_count >= ledger.most_samples && !drop_highest(model)) return false;
  // The model that takes the most room gives some up, so each gets an even share if it needs one.
  for (;;) {
    uint64_t total = run.bytes;
    size_t largest = model;
    uint64_t most = own.kept_bytes + run.bytes;
    for (size_t i = 0; i < ledger.model_count; ++i) {
      const ModelEntry& entry = ledger.models[i];
      total += entry.kept_bytes;
      if (entry.kept_count == 0 || entry.kept_bytes <= most) continue;
      largest = i;
      most = entry.kept_bytes;
    }
    if (total <= ledger.most_bytes) break;
    ledger.models[largest].met_disk_limit = true;
    if (!drop_highest(largest)) return false;
  }
  own.kept[own.kept_count] = run;
  ++own.kept_count;
  own.kept_bytes += run.bytes;
  return true;
}

}  // namespace onnxq::tap
