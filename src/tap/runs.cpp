// Timing each run, and storing the inputs of some.
#include <sys/syscall.h>
#include <unistd.h>

#include <cstring>

#include "tap/reservoir.h"
#include "tap/shared.h"
#include "tap/streams.h"

namespace onnxq::tap {
namespace {

uint64_t stored_size(std::span<const Value> inputs) {
  // Enough for what an archive adds for each array, so that the limit holds for the .npz file too.
  constexpr uint64_t kOverhead = 512;
  constexpr int64_t kString = 8;
  uint64_t bytes = 0;
  for (const Value& input : inputs) {
    bytes += kOverhead + 2 * std::strlen(input.name) + input.bytes;
    if (input.type != kString) continue;
    // NumPy pads all strings to the longest, at four bytes a character.
    uint64_t longest = 0;
    uint64_t count = 0;
    const char* start = static_cast<const char*>(input.data);
    for (const char* at = start; at < start + input.bytes; at += std::strlen(at) + 1, ++count)
      longest = std::max<uint64_t>(longest, std::strlen(at));
    bytes += 4 * longest * count;
  }
  return bytes;
}

void write_inputs(const std::string& path, std::span<const Value> inputs) {
  std::vector<StoredValue> headers;
  headers.reserve(inputs.size());  // The parts point into it.
  std::vector<Bytes> parts;
  const auto add = [&](const void* data, size_t size) {
    parts.emplace_back(static_cast<const char*>(data), size);
  };
  for (const Value& input : inputs) {
    headers.push_back({std::strlen(input.name), input.type, input.rank, input.bytes});
    add(&headers.back(), sizeof(StoredValue));
    add(input.name, headers.back().name_size);
    add(input.shape, input.rank * sizeof(int64_t));
    add(input.data, input.bytes);
  }
  write_file(path, parts);
}

/// This comes before the run, which may write over its inputs.
void sample_inputs(Ledger& ledger, Run& run, std::span<const Value> inputs) {
  find_stream(ledger, run, inputs);
  if (const auto odd = std::ranges::find(inputs, 0, &Value::type); odd != inputs.end()) {
    throw std::runtime_error(std::string("its input `") + odd->name +
                             "` is not a tensor of a usual type in the CPU's memory");
  }
  const KeptRun kept{.key = hash_of({ledger.seed, ledger.models[run.model].digest, run.number}),
                     .number = run.number,
                     .bytes = stored_size(inputs),
                     .stream = run.stream,
                     .episode = run.episode};
  std::vector<Dropped> dropped;
  {
    const Lock lock(ledger);
    run.is_stored = admit(ledger, run.model, kept, dropped);
  }
  for (const auto& [model, number] : dropped) ::unlink(run_file(ledger, model, number).c_str());
  if (!run.is_stored) return;
  try {
    write_inputs(run_file(ledger, run.model, run.number), inputs);
  } catch (const std::exception&) {
    run.is_stored = false;
    const Lock lock(ledger);
    ModelEntry& entry = ledger.models[run.model];
    if (KeptRun* failed = find_kept(entry, run.number)) forget(entry, *failed);
    throw;
  }
}

}  // namespace

void onnxq_tap_begin(Run* run, int64_t model, uint64_t since, const Value* inputs, uint64_t count) {
  *run = {};
  if (model < 0) return;
  with_ledger(model, [&](Ledger& ledger) {
    {
      const Lock lock(ledger);
      run->model = model;
      run->number = ledger.models[model].started_runs++;
      if (ledger.first_run_start == 0) ledger.first_run_start = since;
    }
    if (ledger.folder.empty() || !inputs) return;
    run->thread = ::syscall(SYS_gettid);
    sample_inputs(ledger, *run, {inputs, count});
  });
  run->start = now();
  run->sampling = run->start - since;
}

void onnxq_tap_end(const Run* run, bool succeeded, uint64_t since, const Value* outputs,
                   uint64_t count) {
  if (run->model < 0) return;
  with_ledger(run->model, [&](Ledger& ledger) {
    if (succeeded && count > 0) mark_outputs(ledger, *run, {outputs, count});
    const Lock lock(ledger);
    ModelEntry& entry = ledger.models[run->model];
    if (succeeded) {
      ++entry.runs;
      entry.nanoseconds += since - run->start;
    }
    if (run->is_stored) {
      // Another thread may have dropped it while it was being written.
      KeptRun* kept = find_kept(entry, run->number);
      if (kept) kept->is_whole = succeeded;
      if (kept && !succeeded) forget(entry, *kept);
      if (!kept || !succeeded) ::unlink(run_file(ledger, run->model, run->number).c_str());
    }
    ledger.last_run_end = now();
    ledger.sampling_nanoseconds += run->sampling + ledger.last_run_end - since;
  });
}

}  // namespace onnxq::tap
