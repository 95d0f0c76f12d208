#include "measure/speed.h"

#include "data/generation_rules.h"
#include "data/sequence_inputs.h"
#include "runtime/decoder.h"
#include "runtime/piecewise_timing.h"
#include "runtime/sample_loop.h"
#include "runtime/timing.h"

namespace onnxq {
namespace {

/// One token after a cache as long as a short conversation's, or as the model's context allows. Its
/// entries are zeros, which take the same time as any others.
Sample step_after_context(const Model& model, const InputSpecs& inputs, const Sample& prompt) {
  constexpr size_t kUsualContext = 1024;
  const size_t most = read_free_text(model.file).most_tokens;
  const InputSpec& sequence = *find_sequence(inputs);
  const Tensor& tokens = *find_tensor(prompt, sequence.name);
  // Without settings, only the prompt's own length is known to fit.
  const int64_t context = most == SIZE_MAX
                              ? tokens.shape[1] - 1
                              : static_cast<int64_t>(std::min(kUsualContext, most - 1));
  Sample step{{sequence.name, sliced(tokens, 1, 0, 1)}};
  for (const InputSpec& input : inputs) {
    if (role_of(input) != InputRole::cache) continue;
    const TensorBuffer zeros =
        allocate_tensor(input.type, cache_shape(input, tokens.shape[0], context));
    std::ranges::fill(zeros.bytes, std::byte{0});
    step.push_back({input.name, zeros.tensor});
  }
  return fill_inputs(std::move(step), inputs);
}

/// Nothing if the model's cache cannot be fed, as with one of a fixed size.
std::optional<Sample> step_after(const Sample& prompt, const Model& model, const Session& session) {
  const InputSpecs inputs = input_specs(model);
  try {
    if (!find_role(inputs, InputRole::encoder_states) && !fillable_names(inputs).empty()) {
      Sample step = step_after_context(model, inputs, prompt);
      session.run(step);
      return step;
    }
    const Decoder decoder(model, session);
    return decoder.run(decoder.next_inputs(0, decoder.run(prompt))).inputs;
  } catch (const Error&) {
    return std::nullopt;
  }
}

/// A merged decoder's samples are whole sequences among a few steps of each.
Sample first_prefill(const SampleSource& samples, const InputSpecs& inputs) {
  constexpr size_t kMostTried = 32;
  for (size_t i = 0; i < std::min(samples.size(), kMostTried); ++i) {
    if (Sample sample = samples.load(i); cached_length(sample, inputs) == 0) return sample;
  }
  return samples.load(0);
}

}  // namespace

std::vector<Sample> samples_to_time(const Model& model, const Session& session,
                                    const SampleSource& samples) {
  const InputSpecs inputs = input_specs(model);
  std::vector<Sample> timed{find_role(inputs, InputRole::cache_switch)
                                ? first_prefill(samples, inputs)
                                : samples.load(0)};
  const InputSpec* sequence = find_sequence(inputs);
  const Tensor* tokens = sequence ? find_tensor(timed[0], sequence->name) : nullptr;
  if (!tokens || tokens->rank() < 2 || !find_role(inputs, InputRole::cache) ||
      (tokens->shape[1] == 1 && cached_length(timed[0], inputs) > 0))
    return timed;
  if (std::optional<Sample> step = step_after(timed[0], model, session))
    timed.push_back(*std::move(step));
  return timed;
}

Times time_together(const Runtime& runtime, const std::array<Session, 2>& sessions,
                    std::span<const Sample> timed) {
  Times times;
  for (const Sample& sample : timed) {
    const std::vector<double> pair = time_sessions(runtime, sessions, sample);
    for (const size_t i : {0, 1}) times[i].push_back(pair[i]);
  }
  return times;
}

Times time_apart(const Runtime& runtime, const Model& original, const Model& quantized,
                 std::span<const Sample> timed) {
  return {time_in_pieces(runtime, original, timed), time_in_pieces(runtime, quantized, timed)};
}

void record_speeds(const Model& model, std::span<const Sample> timed, const Times& times,
                   Verification& result) {
  const auto speed_of = [&](size_t i) {
    return Speed{times[0][i], times[1][i], times[0][i] / times[1][i]};
  };
  result.speed = speed_of(0);
  const InputSpecs inputs = input_specs(model);
  const InputSpec* sequence = find_sequence(inputs);
  const auto length_of = [&](const Sample& sample) {
    const Tensor* tokens = sequence ? find_tensor(sample, sequence->name) : nullptr;
    return tokens && tokens->rank() >= 2 ? std::pair{tokens->shape[0], tokens->shape[1]}
                                         : std::pair<int64_t, int64_t>();
  };
  const int64_t context = cached_length(timed.back(), inputs);
  if (timed.size() == 1 && (length_of(timed[0]).second != 1 || context == 0)) return;
  result.decoding_speed = speed_of(timed.size() - 1);
  result.decoding_context = context;
  const auto [batch, length] = length_of(timed[0]);
  if (timed.size() > 1) result.prefill_tokens = batch * length;
}

}  // namespace onnxq
