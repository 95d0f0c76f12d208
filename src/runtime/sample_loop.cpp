#include "runtime/sample_loop.h"

#include "core/resources.h"
#include "core/text.h"
#include "data/generation_rules.h"
#include "data/sequence_inputs.h"
#include "runtime/session.h"

namespace onnxq {

std::vector<InputSpec> input_specs(const Model& model) {
  std::vector<InputSpec> specs;
  std::optional<int64_t> head_size;
  specs.reserve(model.graph.inputs.size());
  for (const Port& port : model.graph.inputs) {
    const ValueType type = port.optional_of.value_or(port.type);
    specs.push_back({port.name, type.element, type.shape, port.default_value || port.optional_of});
  }
  // onnxruntime-genai's builder leaves a cache's head size free, and gives it in the settings.
  for (InputSpec& spec : specs) {
    if (role_of(spec) != InputRole::cache || !spec.shape || spec.shape->size() != 4 ||
        (*spec.shape)[2] >= 0 || spec.shape->back() >= 0)
      continue;
    if (!head_size) head_size = read_genai_head_size(model.file);
    spec.shape->back() = *head_size;
  }
  return specs;
}

int affordable_workers(int threads, uint64_t bytes_each, uint64_t spare_bytes) {
  // Later samples may be larger than the one that was measured.
  constexpr uint64_t kMargin = 2;
  const uint64_t further = spare_bytes / std::max<uint64_t>(kMargin * bytes_each, 1);
  return static_cast<int>(std::min<uint64_t>(threads - 1, further)) + 1;
}

void for_each_sample(const Runtime& runtime, const SampleSource& samples, std::string_view stage,
                     const SampleWork& work) {
  const auto run = [&](size_t index) {
    try {
      return work(index, samples.load(index));
    } catch (const InferenceError& error) {
      throw RuntimeFailure(
          fmt::format(
              "inference failed on sample {}: {}; check that it suits the model, or remove it",
              quote(samples.describe(index)), error.what()),
          error.cause());
    }
  };
  const auto report = [&](size_t done) {
    if (runtime.monitor.progress && !stage.empty())
      runtime.monitor.progress(stage, done, samples.size());
  };
  report(0);
  if (samples.size() == 0) return;
  // Unless memory is ample for what earlier runs took, the first sample runs alone to show that.
  constexpr uint64_t kAmple = 8;
  std::atomic<uint64_t>& known = *runtime.bytes_per_run;
  int workers = affordable_workers(runtime.threads, kAmple * known, spare_memory_bytes());
  const size_t first = known == 0 || workers < runtime.threads ? 1 : 0;
  if (first == 1) {
    const uint64_t before = resident_bytes();
    if (const Commit commit = run(0)) commit();
    const uint64_t growth = std::max(resident_bytes(), before) - before;
    known = std::max({known.load(), growth, uint64_t{1}});
    workers = affordable_workers(runtime.threads, growth, spare_memory_bytes());
  }
  parallel_ordered(
      samples.size() - first, workers, [&](size_t index) { return run(index + first); },
      [&](size_t done) { report(done + first); });
}

}  // namespace onnxq
