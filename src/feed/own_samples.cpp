#include "feed/own_samples.h"

#include <numeric>
#include <random>

#include "core/parallel.h"
#include "data/sequence_inputs.h"
#include "data/texts.h"
#include "runtime/decoder.h"
#include "runtime/sample_loop.h"

namespace onnxq {
namespace {

/// The standard library's distributions differ from one library to another.
int64_t draw_token(std::span<const float> logits, const Tokens& forbidden,
                   std::mt19937_64& random) {
  const float highest = std::ranges::max(logits);
  std::vector<double> sums(logits.size());
  for (size_t i = 0; i < sums.size(); ++i) sums[i] = std::exp(logits[i] - highest);
  for (const int64_t token : forbidden) {
    if (token >= 0 && token < std::ssize(sums)) sums[token] = 0;
  }
  std::partial_sum(sums.begin(), sums.end(), sums.begin());
  const double point = std::ldexp(static_cast<double>(random() >> 11), -53) * sums.back();
  return std::min(std::ranges::upper_bound(sums, point) - sums.begin(), std::ssize(sums) - 1);
}

/// Half of the passages begin as the model's own texts do. The others begin with one of the common
/// tokens, which tokenizers number first, so that they are about many things.
std::vector<Tokens> write_batch(const Decoder& decoder, const FreeText& text, size_t batch,
                                size_t length, int64_t vocabulary, std::mt19937_64 random) {
  std::vector<Tokens> passages(batch);
  Tokens last(batch);
  constexpr int64_t kCommonTokens = 5000;
  for (size_t i = 0; i < batch; ++i) {
    last[i] = text.start && i % 2 == 0
                  ? *text.start
                  : static_cast<int64_t>(random() % std::min(vocabulary, kCommonTokens));
  }
  DecoderStep step;
  for (size_t at = 0; at < length; ++at) {
    try {
      step = decoder.run(decoder.next_inputs(last, step));
    } catch (const InferenceError&) {
      break;  // The model has fewer positions, and no settings that say so.
    }
    for (size_t i = 0; i < batch; ++i) passages[i].push_back(last[i]);
    const Tensor logits = convert(*find_tensor(step.outputs, "logits"), DataType::float32);
    for (size_t i = 0; i < batch; ++i)
      last[i] =
          draw_token(logits.values<float>().subspan(i * vocabulary, vocabulary), text.ends, random);
  }
  return passages;
}

}  // namespace

bool can_write_samples(const Model& model, const SampleOptions& options) {
  using enum InputRole;
  const InputSpecs inputs = input_specs(model);
  const InputSpec* ids = find_role(inputs, tokens);
  std::error_code ignored;
  return ids && (!ids->shape || ids->shape->back() < 0) && find_role(inputs, cache) &&
         !follows_encoder(inputs) && !fillable_names(inputs).empty() && options.state.empty() &&
         std::ranges::contains(model.graph.outputs, "logits", &Port::name) &&
         std::filesystem::is_regular_file(find_tokenizer(options.text, model.file), ignored);
}

Samples write_own_samples(const Runtime& runtime, const Model& model,
                          const SampleOptions& options) {
  // A step reads all the weights once, however many passages it continues.
  constexpr size_t kBatch = 12;
  constexpr size_t kPassages = 48;
  constexpr size_t kLength = 128;
  const InputSpecs inputs = input_specs(model);
  const InputSpec& ids = *find_role(inputs, InputRole::tokens);
  const FreeText text = read_free_text(model.file);
  const size_t count = options.max_samples.value_or(kPassages);
  const size_t length = std::min({kLength, options.text.max_tokens, text.most_tokens});
  const size_t batch = ids.shape && ids.shape->front() > 0 ? ids.shape->front() : kBatch;
  note(runtime.monitor,
       fmt::format(
           "no samples were given, so the model writes {} of up to {} with --seed {}; give -c "
           "TEXT to use text like yours",
           count_of(count, "passage"), count_of(length, "token"), options.seed));
  const Decoder decoder(model, Session(runtime, model));
  const auto vocabulary =
      std::ssize(last_logits(decoder.run(decoder.next_inputs(Tokens(batch, 0), {}))));
  const size_t batches = (count + batch - 1) / batch;
  std::vector<Sample> samples;
  parallel_ordered(batches, runtime.threads, [&](size_t i) -> Commit {
    std::seed_seq seeds{static_cast<uint64_t>(options.seed), uint64_t{i}};
    return
        [&, i,
         passages = write_batch(decoder, text, batch, length, vocabulary, std::mt19937_64(seeds))] {
          for (const Tokens& passage : passages)
            samples.push_back({{ids.name, make_tensor({1, std::ssize(passage)}, passage)}});
          if (runtime.monitor.progress) runtime.monitor.progress("writing", i + 1, batches);
        };
  });
  samples.resize(count);
  return make_samples(std::move(samples));
}

}  // namespace onnxq
