#include "data/sequence_inputs.h"

#include <algorithm>
#include <array>
#include <ranges>

#include "data/fit.h"

namespace onnxq {
namespace {

constexpr auto kRoleNames = std::to_array<Choice<InputRole>>({
    {"input_ids", InputRole::tokens},
    {"inputs_embeds", InputRole::embeddings},
    {"num_logits_to_keep", InputRole::kept_logits},
    {"logits_to_keep", InputRole::kept_logits},
    {"input_values", InputRole::waveform},
    {"attention_mask", InputRole::mask},
    {"decoder_attention_mask", InputRole::mask},
    {"input_mask", InputRole::mask},
    {"position_ids", InputRole::positions},
    {"cache_position", InputRole::cache_positions},
    {"token_type_ids", InputRole::token_types},
    {"segment_ids", InputRole::token_types},
    {"use_cache_branch", InputRole::cache_switch},
    {"encoder_hidden_states", InputRole::encoder_states},
    {"encoder_attention_mask", InputRole::encoder_mask},
});

bool has_rank(const InputSpec& input, size_t rank) {
  return !input.shape || input.shape->size() == rank;
}

/// A cache's length is its last free axis. The only other that may be free is the batch.
std::optional<size_t> length_axis(const InputSpec& cache) {
  if (!cache.shape) return std::nullopt;
  std::vector<size_t> free;
  for (size_t axis = 0; axis < cache.shape->size(); ++axis) {
    if ((*cache.shape)[axis] < 0) free.push_back(axis);
  }
  if (free.empty() || free.size() > 2 || free.back() == 0) return std::nullopt;
  return free.back();
}

/// Only the batch may be free.
bool has_fixed_size(const InputSpec& state) {
  return state.shape && !state.shape->empty() &&
         std::all_of(state.shape->begin() + 1, state.shape->end(),
                     [](int64_t size) { return size >= 0; });
}

/// An unknown input, or a cache of fixed size, may hold earlier tokens. A mask or positions made
/// without counting those would be wrong without a sign.
bool is_understood(const InputSpecs& inputs) {
  const InputSpec* sequence = find_sequence(inputs);
  return sequence && std::ranges::all_of(inputs, [&](const InputSpec& input) {
           if (role_of(input) == InputRole::cache) return length_axis(input).has_value();
           if (role_of(input) == InputRole::state) return has_fixed_size(input);
           return role_of(input) != InputRole::other || &input == sequence || input.has_default ||
                  input.name == "pixel_values";
         });
}

bool can_fill(const InputSpec& input, const InputSpecs& inputs) {
  using enum InputRole;
  if (input.has_default || !is_numeric(input.type)) return false;
  switch (role_of(input)) {
    case mask:
    case token_types: return has_rank(input, 2);
    // A model that also reads images has positions along several axes, which text makes alike.
    case positions: return has_rank(input, 2) || (has_rank(input, 3) && input.shape->front() > 0);
    case cache_positions: return has_rank(input, 1);
    case cache:
    case state:
    case kept_logits:
    case cache_switch: return true;
    case encoder_cache: return length_axis(input) && find_role(inputs, encoder_states);
    case encoder_mask: return has_rank(input, 2) && find_role(inputs, encoder_states);
    default: return false;
  }
}

Tensor repeated(const Shape& shape, int64_t value) {
  return make_tensor(shape, std::vector(checked_size(shape).value_or(0), value));
}

/// Padding takes up no position, as in transformers' `generate`.
Tensor count_positions(const Tensor& mask, int64_t length) {
  const Tensor flags = convert(mask, DataType::float32);
  std::vector<int64_t> positions;
  for (int64_t batch = 0; batch < mask.shape[0]; ++batch) {
    const float* row = flags.values<float>().data() + (batch * mask.shape[1]);
    int64_t real = 0;
    for (int64_t i = 0; i < mask.shape[1]; ++i) {
      real += row[i] != 0 ? 1 : 0;
      if (i >= mask.shape[1] - length) positions.push_back(std::max<int64_t>(real - 1, 0));
    }
  }
  return make_tensor({mask.shape[0], length}, std::move(positions));
}

const Tensor* tensor_of_role(const Sample& sample, const InputSpecs& inputs, InputRole role) {
  const InputSpec* input = find_role(inputs, role);
  return input ? find_tensor(sample, input->name) : nullptr;
}

Tensor make_input(const InputSpec& input, const Shape& sequence, const Sample& sample,
                  const InputSpecs& inputs) {
  using enum InputRole;
  const int64_t batch = sequence[0];
  const int64_t length = sequence[1];
  const int64_t past = cached_length(sample, inputs);
  switch (role_of(input)) {
    case mask: return repeated({batch, past + length}, 1);
    case positions: {
      const Tensor* given = tensor_of_role(sample, inputs, mask);
      const bool covers = given && given->shape == Shape{batch, past + length};
      Tensor counted =
          count_positions(covers ? *given : repeated({batch, past + length}, 1), length);
      if (has_rank(input, 2)) return counted;
      std::vector<int64_t> all;
      for (int64_t axis = 0; axis < input.shape->front(); ++axis)
        all.append_range(counted.values<int64_t>());
      return make_tensor({input.shape->front(), batch, length}, std::move(all));
    }
    case cache_positions:
      return make_vector<int64_t>({std::from_range, std::views::iota(past, past + length)});
    case kept_logits:
    case cache_switch:
      return repeated(input.shape && input.shape->empty() ? Shape{} : Shape{1},
                      role_of(input) == cache_switch && past > 0 ? 1 : 0);
    case state: {
      Shape shape = *input.shape;
      if (shape[0] < 0) shape[0] = batch;
      return repeated(shape, 0);
    }
    case encoder_mask: {
      const Tensor* states = tensor_of_role(sample, inputs, encoder_states);
      return repeated({batch, states && states->rank() > 1 ? states->shape[1] : 0}, 1);
    }
    case cache:
    case encoder_cache: {
      if (past > 0) fail("it is missing; give all of a cache's tensors, or none");
      return repeated(cache_shape(input, batch, 0), 0);
    }
    default: return repeated({batch, length}, 0);
  }
}

}  // namespace

InputRole role_of(const InputSpec& input) {
  const auto known = std::ranges::find(kRoleNames, input.name, &Choice<InputRole>::first);
  if (known != kRoleNames.end()) return known->second;
  if (!input.name.starts_with("past") || !is_floating(input.type)) return InputRole::other;
  if (std::ranges::any_of(std::array{"conv", "recurrent", "ssm"},
                          [&](const char* kind) { return input.name.contains(kind); }))
    return InputRole::state;
  const bool is_cross = input.name.contains(".encoder.") || input.name.contains("_cross_");
  return is_cross ? InputRole::encoder_cache : InputRole::cache;
}

const InputSpec* find_role(const InputSpecs& inputs, InputRole role) {
  const auto named = std::ranges::find(inputs, role, role_of);
  if (named != inputs.end()) return &*named;
  if (role != InputRole::tokens) return nullptr;
  const auto may_be_tokens = [](const InputSpec& input) {
    return role_of(input) == InputRole::other && !input.has_default && has_rank(input, 2) &&
           (input.type == DataType::int64 || input.type == DataType::int32);
  };
  if (std::ranges::count_if(inputs, may_be_tokens) != 1) return nullptr;
  return &*std::ranges::find_if(inputs, may_be_tokens);
}

bool follows_encoder(const InputSpecs& inputs) {
  return find_role(inputs, InputRole::encoder_states) ||
         find_role(inputs, InputRole::encoder_cache);
}

const InputSpec* find_sequence(const InputSpecs& inputs) {
  for (const InputRole role : {InputRole::waveform, InputRole::tokens}) {
    if (const InputSpec* input = find_role(inputs, role)) return input;
  }
  const InputSpec* rows = find_role(inputs, InputRole::embeddings);
  return rows && rows->shape && has_rank(*rows, 3) && rows->shape->back() > 0 ? rows : nullptr;
}

Shape cache_shape(const InputSpec& cache, int64_t batch, int64_t length) {
  Shape shape = *cache.shape;
  shape[*length_axis(cache)] = length;
  std::ranges::replace_if(shape, [](int64_t size) { return size < 0; }, batch);
  return shape;
}

const Tensor* find_tensor(const Sample& sample, std::string_view name) {
  const auto found = std::ranges::find(sample, name, &NamedTensor::name);
  return found == sample.end() ? nullptr : &found->tensor;
}

int64_t cached_length(const Sample& sample, const InputSpecs& inputs) {
  for (const InputSpec& input : inputs) {
    if (role_of(input) != InputRole::cache) continue;
    const Tensor* cache = find_tensor(sample, input.name);
    if (const std::optional<size_t> axis = length_axis(input); cache && axis)
      return cache->shape.at(*axis);
  }
  return 0;
}

std::vector<std::string> fillable_names(const InputSpecs& inputs) {
  std::vector<std::string> names;
  if (!is_understood(inputs)) return names;
  for (const InputSpec& input : inputs) {
    if (can_fill(input, inputs)) names.push_back(input.name);
  }
  return names;
}

InputSpecs with_fillable_optional(const InputSpecs& inputs) {
  const std::vector<std::string> names = fillable_names(inputs);
  InputSpecs relaxed = inputs;
  for (InputSpec& input : relaxed) input.has_default |= std::ranges::contains(names, input.name);
  return relaxed;
}

Sample fill_inputs(Sample sample, const InputSpecs& inputs) {
  if (!is_understood(inputs)) return sample;
  const Tensor* given = find_tensor(sample, find_sequence(inputs)->name);
  Shape sequence = given ? given->shape : Shape{};
  if (role_of(*find_sequence(inputs)) == InputRole::embeddings && sequence.size() == 3)
    sequence.pop_back();
  const size_t given_count = sample.size();
  for (const InputSpec& input : inputs) {
    if (!can_fill(input, inputs) || find_tensor(sample, input.name)) continue;
    blaming("tensor " + quote(input.name), [&] {
      if (sequence.size() != 2 || checked_size(sequence) == 0U)
        fail("it is missing, and a sequence of shape {} cannot tell it", format_shape(sequence));
      const Tensor made = make_input(input, sequence, sample, inputs);
      if (input.shape && !shape_fits(made.shape, *input.shape)) {
        fail("it would be filled in as {}, but the model takes {}; save it with each sample",
             format_shape(made.shape), format_shape(*input.shape));
      }
      sample.push_back({input.name, convert(made, input.type)});
    });
  }
  if (sample.size() == given_count) return sample;
  // In the model's order, a filled sample is the same as one that was saved whole.
  std::ranges::stable_sort(sample, {}, [&](const NamedTensor& entry) {
    return std::ranges::find(inputs, entry.name, &InputSpec::name) - inputs.begin();
  });
  return sample;
}

}  // namespace onnxq
