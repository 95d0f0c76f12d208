#include "runtime/generation.h"

#include <algorithm>
#include <limits>

#include "data/sequence_inputs.h"

namespace onnxq {
namespace {

constexpr float kNever = -std::numeric_limits<float>::infinity();

bool is_within(int64_t token, const std::vector<float>& logits) {
  return token >= 0 && token < std::ssize(logits);
}

Tokens choose_prompt(const Decoder& decoder, const Sample& context, const GenerationRules& rules) {
  Tokens prompt;
  for (const Tokens& allowed : rules.prompt) {
    const std::vector<float> logits =
        allowed.size() > 1 ? last_logits(decoder.run(decoder.first_inputs(prompt, context)))
                           : std::vector<float>();
    prompt.push_back(std::ranges::max(allowed, {}, [&](int64_t token) {
      return is_within(token, logits) ? logits[token] : kNever;
    }));
  }
  return prompt;
}

int64_t best_token(const DecoderStep& step, const GenerationRules& rules, bool is_first) {
  std::vector<float> logits = last_logits(step);
  const auto suppress = [&](const Tokens& tokens) {
    for (const int64_t token : tokens) {
      if (is_within(token, logits)) logits[token] = kNever;
    }
  };
  suppress(rules.suppressed);
  if (is_first) suppress(rules.suppressed_at_first);
  return std::ranges::max_element(logits) - logits.begin();
}

}  // namespace

void require_one_sequence(const Tensor& tensor) {
  if (tensor.rank() < 2 || tensor.shape[0] != 1) {
    fail("a sample gives a tensor of shape {} to decode from; save one sequence in each sample",
         format_shape(tensor.shape));
  }
}

Sample encode_context(const Session& encoder, const InputSpecs& inputs, const Sample& source) {
  Sample context{{"encoder_hidden_states", encoder.run(source).at(0)}};
  require_one_sequence(context[0].tensor);
  const InputSpec* mask = find_role(inputs, InputRole::mask);
  if (const Tensor* given = mask ? find_tensor(source, mask->name) : nullptr)
    context.push_back({"encoder_attention_mask", *given});
  return context;
}

Generation decode_greedily(const Decoders& decoders, const Sample& context,
                           const GenerationRules& rules) {
  const Decoder& first = decoders.first;
  Tokens tokens = choose_prompt(first, context, rules);
  DecoderStep step = first.run(first.first_inputs(tokens, context));
  Generation result;
  // Even an empty answer takes one step, so that a cached decoder always gets a sample.
  for (bool is_first = true; is_first || tokens.size() < rules.most_tokens; is_first = false) {
    const int64_t token = best_token(step, rules, is_first);
    const bool ends = std::ranges::contains(rules.ends, token);
    if (ends && !is_first) break;
    tokens.push_back(token);
    if (decoders.cached) {
      result.steps.push_back(decoders.cached->next_inputs(token, step));
      step = decoders.cached->run(result.steps.back());
    } else {
      step = first.run(first.first_inputs(tokens, context));
    }
    if (ends) break;
  }
  result.whole = first.first_inputs(tokens, context);
  result.tokens = std::move(tokens);
  return result;
}

Generation follow_tokens(const Decoders& decoders, const Tokens& tokens, size_t steps) {
  const Decoder& first = decoders.first;
  Generation result{first.first_inputs(tokens, {})};
  const auto split = tokens.end() - static_cast<ptrdiff_t>(std::min(steps, tokens.size() / 2));
  if (split == tokens.end()) return result;
  DecoderStep step = first.run(first.first_inputs({tokens.begin(), split}, {}));
  for (const int64_t token : std::span(split, tokens.end())) {
    if (!result.steps.empty()) step = decoders.cached->run(result.steps.back());
    result.steps.push_back(decoders.cached->next_inputs(token, step));
  }
  return result;
}

}  // namespace onnxq
