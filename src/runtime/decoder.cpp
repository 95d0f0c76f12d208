#include "runtime/decoder.h"

#include <ranges>

#include "data/fit.h"
#include "data/sequence_inputs.h"
#include "runtime/sample_loop.h"

namespace onnxq {
namespace {

/// `present.0.key` feeds `past_key_values.0.key`, and `present_0` feeds `past_0`.
const Tensor* find_present(const Sample& outputs, std::string_view input) {
  for (const std::string_view prefix : {"past_key_values", "past"}) {
    if (!input.starts_with(prefix)) continue;
    const std::string name = fmt::format("present{}", input.substr(prefix.size()));
    if (const Tensor* found = find_tensor(outputs, name)) return found;
  }
  return nullptr;
}

}  // namespace

Decoder::Decoder(const Model& model, Session session)
    : inputs_(input_specs(model)),
      outputs_(std::from_range, std::views::transform(model.graph.outputs, &Port::name)),
      session_(std::move(session)) {
  if (!find_role(inputs_, InputRole::tokens))
    fail("{} takes no `input_ids`, so it cannot be run as a decoder", quote_path(model.file));
}

Sample Decoder::complete(Sample sample, Tensor tokens) const {
  sample.push_back({find_role(inputs_, InputRole::tokens)->name, std::move(tokens)});
  return fill_inputs(fit_sample(sample, with_fillable_optional(inputs_)), inputs_);
}

Sample Decoder::first_inputs(const Tokens& tokens, Sample context) const {
  return complete(std::move(context), make_tensor({1, std::ssize(tokens)}, tokens));
}

Sample Decoder::next_inputs(int64_t token, const DecoderStep& before) const {
  const Tensor* earlier = find_tensor(before.inputs, find_role(inputs_, InputRole::tokens)->name);
  return next_inputs(Tokens(earlier && earlier->rank() == 2 ? earlier->shape[0] : 1, token),
                     before);
}

Sample Decoder::next_inputs(const Tokens& batch, const DecoderStep& before) const {
  using enum InputRole;
  Sample sample;
  for (const InputSpec& input : inputs_) {
    if (before.inputs.empty()) break;
    const InputRole role = role_of(input);
    const Tensor* value = find_tensor(before.inputs, input.name);
    // After its first step, a merged decoder gives only placeholders for the encoder's cache.
    if (role == cache || role == state ||
        (role == encoder_cache && (!value || value->size() == 0))) {
      value = find_present(before.outputs, input.name);
      if (!value) {
        fail("no `present` output feeds the input {}; export the model with its cache",
             quote(input.name));
      }
      // An output keeps its run's inputs alive, and so would each step all those before it.
      sample.push_back({input.name, detached_copy(*value)});
      continue;
    }
    if (value && (role == encoder_cache || role == encoder_states || role == encoder_mask))
      sample.push_back({input.name, *value});
  }
  return complete(std::move(sample), make_tensor({std::ssize(batch), 1}, batch));
}

DecoderStep Decoder::run(Sample inputs) const {
  DecoderStep step{std::move(inputs)};
  for (const auto& [name, tensor] : std::views::zip(outputs_, session_.run(step.inputs)))
    step.outputs.push_back({name, tensor});
  return step;
}

std::vector<float> last_logits(const DecoderStep& step) {
  const Tensor* logits = find_tensor(step.outputs, "logits");
  if (!logits || !is_floating(logits->type) || logits->rank() == 0 || logits->size() == 0)
    fail("the decoder gives no `logits` to pick a token from; export it with its head");
  const Tensor values = convert(*logits, DataType::float32);
  return {std::from_range, values.values<float>().last(logits->shape.back())};
}

}  // namespace onnxq
