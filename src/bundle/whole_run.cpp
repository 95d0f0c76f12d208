#include "bundle/whole_run.h"

#include "bundle/model_folder.h"
#include "calibrate/holdout.h"
#include "data/sequence_inputs.h"
#include "feed/model_samples.h"
#include "graph/io.h"
#include "labels/edit_distance.h"
#include "platform/platform.h"
#include "runtime/generation.h"
#include "runtime/sample_loop.h"
#include "target/target.h"

namespace onnxq {
namespace fs = std::filesystem;
namespace {

/// A merged decoder is the one that loaders prefer.
fs::path decoder_file(const fs::path& encoder, ModelPart part) {
  const fs::path merged = find_part(encoder, ModelPart::merged_decoder);
  return merged.empty() ? find_part(encoder, part) : merged;
}

Decoders load_decoders(const Runtime& runtime, const fs::path& encoder) {
  const auto start = [&](const fs::path& file) {
    const Model model = load_model(file);
    return Decoder(model, Session(runtime, model));
  };
  const fs::path first = decoder_file(encoder, ModelPart::decoder);
  const fs::path cached = decoder_file(encoder, ModelPart::cached_decoder);
  Decoders decoders{start(first)};
  if (!cached.empty()) decoders.cached = cached == first ? decoders.first : start(cached);
  return decoders;
}

struct Answer {
  Symbols tokens;  ///< Without the prompt.
  double milliseconds = 0;
};

struct Pipeline {
  Pipeline(const Runtime& runtime, const Model& model)
      : inputs(input_specs(model)),
        encoder(runtime, model),
        decoders(load_decoders(runtime, model.file)) {}

  Answer run(const Sample& sample, const GenerationRules& rules) const {
    const double start = platform::thread_seconds();
    const Tokens tokens =
        decode_greedily(decoders, encode_context(encoder, inputs, sample), rules).tokens;
    return {{tokens.begin() + std::ssize(rules.prompt), tokens.end()},
            1e3 * (platform::thread_seconds() - start)};
  }

  InputSpecs inputs;
  Session encoder;
  Decoders decoders;
};

}  // namespace

std::optional<WholeRun> compare_whole_runs(const fs::path& float_encoder,
                                           const fs::path& quantized_encoder,
                                           const QuantizeOptions& options, const Monitor& monitor) {
  const SampleInput& input = is_given(options.eval) ? options.eval : options.calibration;
  if (!is_given(input) || decoder_file(float_encoder, ModelPart::decoder).empty() ||
      decoder_file(quantized_encoder, ModelPart::decoder).empty())
    return std::nullopt;
  // Reading the samples has nothing new to say.
  const Runtime runtime =
      load_runtime(options.runtime, {.progress = monitor.progress, .poll = monitor.poll});
  const Model model = load_model(float_encoder);
  constexpr size_t kMostRuns = 8;
  const Samples samples =
      spread_of(open_model_samples(input, options.samples, model, runtime), kMostRuns);
  const GenerationRules rules = read_generation_rules(float_encoder);
  const Pipeline exact(runtime, model);
  const Pipeline quantized(runtime, load_model(quantized_encoder));
  WholeRun result{.samples = samples->size(), .on_eval_samples = is_given(options.eval)};
  Speed speed;
  for_each_sample(runtime, *samples, "generating", [&](size_t, const Sample& sample) -> Commit {
    return [&, wanted = exact.run(sample, rules), got = quantized.run(sample, rules)] {
      result.same_outputs += wanted.tokens == got.tokens ? 1 : 0;
      result.tokens += wanted.tokens.size();
      result.changed_tokens += edit_distance(wanted.tokens, got.tokens);
      speed.float_ms += wanted.milliseconds / static_cast<double>(samples->size());
      speed.quantized_ms += got.milliseconds / static_cast<double>(samples->size());
    };
  });
  speed.speedup = speed.float_ms / speed.quantized_ms;
  // A thread's own time says nothing of a provider's work.
  if (runtime.provider.empty() && !target_named(options.scheme.target).stand_in)
    result.speed = speed;
  return result;
}

}  // namespace onnxq
