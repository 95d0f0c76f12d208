#include "measure/speed.h"

#include "data/sequence_inputs.h"
#include "runtime/decoder.h"
#include "runtime/sample_loop.h"
#include "runtime/timing.h"

namespace onnxq {
namespace {

/// Nothing if the model's cache cannot be fed back, as with one of a fixed size.
std::optional<Sample> step_after(const Sample& sample, const Decoder& decoder) {
  try {
    return decoder.run(decoder.next_inputs(0, decoder.run(sample))).inputs;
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

void measure_speed(const Runtime& runtime, const Model& model,
                   const std::array<Session, 2>& sessions, const SampleSource& samples,
                   Verification& result) {
  const auto speed_on = [&](const Sample& sample) {
    const std::vector<double> times = time_sessions(runtime, sessions, sample);
    return Speed{times[0], times[1], times[0] / times[1]};
  };
  const InputSpecs inputs = input_specs(model);
  const Sample sample =
      find_role(inputs, InputRole::cache_switch) ? first_prefill(samples, inputs) : samples.load(0);
  result.speed = speed_on(sample);

  const InputSpec* input = find_role(inputs, InputRole::tokens);
  const Tensor* tokens = input ? find_tensor(sample, input->name) : nullptr;
  if (!tokens || tokens->rank() != 2 || !find_role(inputs, InputRole::cache)) return;
  if (tokens->shape[1] == 1 && cached_length(sample, inputs) > 0) {
    result.decoding_speed = result.speed;
  } else if (const std::optional<Sample> step = step_after(sample, Decoder(model, sessions[0]))) {
    result.prefill_tokens = tokens->size();
    result.decoding_speed = speed_on(*step);
  }
}

}  // namespace onnxq
