#include "fuse/trials.h"

#include <random>
#include <ranges>

#include "data/sequence_inputs.h"
#include "runtime/sample_loop.h"
#include "task/infer.h"

namespace onnxq {
namespace {

constexpr int64_t kPadded = 2;

/// `position` counts from the start of the cache.
bool is_real(const Trial& trial, int64_t row, int64_t position) {
  if ((row == 0 && trial.batch > 1) || trial.padding == Padding::none) return true;
  return trial.padding == Padding::left ? position >= kPadded
                                        : position < trial.past + trial.length - kPadded;
}

float draw_uniform(std::mt19937& random) { return static_cast<float>(random() % 2048) / 1024 - 1; }

Tensor drawn(const Shape& shape, DataType type, const std::function<float(int64_t)>& value_at) {
  std::vector<float> values(*checked_size(shape));
  for (int64_t i = 0; i < std::ssize(values); ++i) values[i] = value_at(i);
  return convert(make_tensor(shape, std::move(values)), type);
}

/// The axis that runs along the tokens: [batch, heads, tokens, size] or [batch, tokens, size].
std::optional<int> token_axis(const Tensor& output, const Trial& trial) {
  const int axis = output.rank() - 2;
  return axis > 0 && output.shape[0] == trial.batch && output.shape[axis] == trial.length
             ? std::optional(axis)
             : std::nullopt;
}

bool is_close(const Tensor& wanted, const Tensor& got, const Trial& trial) {
  if (wanted.shape != got.shape) return false;
  if (!is_floating(wanted.type)) return is_identical(wanted, got);
  const Tensor exact = convert(wanted, DataType::float32);
  const Tensor other = convert(got, DataType::float32);
  const std::optional<int> axis = token_axis(wanted, trial);
  const auto size = static_cast<int64_t>(exact.size());
  double signal = 0;
  double noise = 0;
  for (int64_t i = 0; i < size; ++i) {
    if (axis && !is_real(trial, i * trial.batch / size,
                         trial.past + i / wanted.shape.back() % trial.length))
      continue;
    const double value = exact.values<float>()[i];
    signal += value * value;
    noise += std::pow(value - other.values<float>()[i], 2);
  }
  // Sums in another order differ by far less, and the outputs' own rounding by a little less.
  const double tolerance = wanted.type == DataType::float32 ? 3e-4 : 1e-2;
  return noise <= tolerance * tolerance * signal;
}

std::string describe(const Trial& trial) {
  if (!trial.given.empty()) return "a sample";
  return fmt::format("a batch of {} with {} new and {} cached tokens{}", trial.batch, trial.length,
                     trial.past, trial.padding == Padding::none ? "" : ", padded");
}

}  // namespace

Trial fit_trial(const InputSpecs& inputs, Trial trial) {
  const std::optional<Shape>& shape = find_sequence(inputs)->shape;
  if (shape && !shape->empty() && shape->front() == 1) trial.batch = 1;
  return trial;
}

Sample draw_sample(const InputSpecs& inputs) {
  std::mt19937 random(static_cast<uint32_t>(inputs.size()));
  Sample sample;
  for (const InputSpec& input : inputs) {
    if (input.has_default) continue;
    std::optional<Shape> shape = input.shape;
    if (shape && !shape->empty() && shape->front() < 0) shape->front() = 2;
    if (!shape.and_then(checked_size) || !is_floating(input.type))
      fail("no values can be made up for {} to check a fusion; give -c DATA", quote(input.name));
    sample.push_back(
        {input.name, drawn(*shape, input.type, [&](int64_t) { return draw_uniform(random); })});
  }
  return sample;
}

Sample make_trial(const InputSpecs& inputs, const Trial& trial) {
  if (!trial.given.empty()) return trial.given;
  std::mt19937 random(static_cast<uint32_t>(trial.length + 16 * trial.past));
  // Every vocabulary has this many tokens.
  constexpr uint32_t kTokens = 16;
  const auto uniform = [&](int64_t) { return draw_uniform(random); };
  const int64_t total = trial.past + trial.length;
  Sample sample;
  for (const InputSpec& input : inputs) {
    const auto add = [&](const Shape& shape, const std::function<float(int64_t)>& value_at) {
      sample.push_back({input.name, drawn(shape, input.type, value_at)});
    };
    const InputRole role = role_of(input);
    if (&input == find_role(inputs, InputRole::tokens)) {
      add({trial.batch, trial.length},
          [&](int64_t) { return static_cast<float>(random() % kTokens); });
    } else if (role == InputRole::embeddings && &input == find_sequence(inputs)) {
      add({trial.batch, trial.length, input.shape->back()}, uniform);
    } else if (role == InputRole::mask) {
      add({trial.batch, total},
          [&](int64_t i) { return is_real(trial, i / total, i % total) ? 1.0F : 0.0F; });
    } else if (role == InputRole::cache) {
      add(cache_shape(input, trial.batch, trial.past), uniform);
    }
  }
  sample = fill_inputs(std::move(sample), inputs);
  const InputSpec* positions = find_role(inputs, InputRole::positions);
  for (auto& [name, tensor] : sample) {
    if (!positions || name != positions->name) continue;
    const Tensor counted = convert(tensor, DataType::float32);
    tensor = drawn(tensor.shape, tensor.type, [&](int64_t i) {
      return counted.values<float>()[i] + static_cast<float>(trial.position_offset);
    });
  }
  return sample;
}

TrialResult keep_result(const Model& model, const Trial& trial,
                        const std::vector<Tensor>& outputs) {
  TrialResult result{trial};
  for (const auto& [port, output] : std::views::zip(model.graph.outputs, outputs)) {
    const bool has_past =
        is_cache(port.name) && output.rank() == 4 && output.shape[2] == trial.past + trial.length;
    result.outputs.push_back(has_past ? sliced(output, 2, trial.past, trial.length)
                                      : detached_copy(output));
  }
  return result;
}

std::string find_difference(const Runtime& runtime, const Model& model,
                            std::span<const TrialResult> wanted) {
  const InputSpecs inputs = input_specs(model);
  const Session session(runtime, model);
  for (const auto& [trial, outputs] : wanted) {
    const TrialResult got = keep_result(model, trial, session.run(make_trial(inputs, trial)));
    for (size_t i = 0; i < outputs.size(); ++i) {
      if (!is_close(outputs[i], got.outputs[i], trial))
        return fmt::format("{} changes for {}", quote(model.graph.outputs[i].name),
                           describe(trial));
    }
  }
  return "";
}

}  // namespace onnxq
