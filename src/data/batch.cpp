#include "data/batch.h"

#include <algorithm>

#include "data/fit.h"

namespace onnxq {
namespace {

bool fits(const Sample& sample, const InputSpecs& inputs) {
  try {
    fit_sample(sample, inputs);
    return true;
  } catch (const Error&) {
    return false;
  }
}

/// Whether the input's first axis can be a batch of `size`.
bool takes_batch(const InputSpec& input, size_t size) {
  return input.shape && !input.shape->empty() &&
         (input.shape->front() < 0 || std::cmp_equal(input.shape->front(), size));
}

Tensor join(const std::vector<Sample>& samples, const NamedTensor& first) {
  Shape shape = first.tensor.shape;
  shape[0] = std::ssize(samples);
  check_tensor_size(first.tensor.type, shape);
  const TensorBuffer buffer = allocate_tensor(first.tensor.type, shape);
  std::vector<std::string> texts;
  auto next = buffer.bytes.begin();
  for (const Sample& sample : samples) {
    const auto part = std::ranges::find(sample, first.name, &NamedTensor::name);
    if (part == sample.end() || part->tensor.shape != first.tensor.shape) {
      fail("tensor {} is not {} in every sample of the batch; give the samples one shape",
           quote(first.name), format_shape(first.tensor.shape));
    }
    if (part->tensor.type == DataType::string)
      texts.append_range(part->tensor.values<std::string>());
    next = std::ranges::copy(part->tensor.bytes(), next).out;
  }
  return first.tensor.type == DataType::string ? make_tensor(shape, std::move(texts))
                                               : buffer.tensor;
}

}  // namespace

FixedBatch find_fixed_batch(const Sample& sample, const InputSpecs& inputs) {
  const auto batched = std::ranges::find_if(inputs, [](const InputSpec& input) {
    return !input.has_default && input.shape && input.shape->size() > 1 && input.shape->front() > 1;
  });
  if (batched == inputs.end() || fits(sample, inputs)) return {1, inputs};
  FixedBatch batch{static_cast<size_t>(batched->shape->front()), inputs};
  for (InputSpec& input : batch.single) {
    if (takes_batch(input, batch.size)) input.shape->front() = 1;
  }
  return fits(sample, batch.single) ? batch : FixedBatch{1, inputs};
}

Reader group_samples(const Reader& reader, const FixedBatch& batch, const InputSpecs& inputs) {
  const size_t size = batch.size;
  const auto describe = [reader, size](size_t group) {
    return fmt::format("{} and the next {}", reader.describe(group * size), size - 1);
  };
  const auto load = [reader, size, inputs, describe](size_t group) {
    std::vector<Sample> samples(size);
    for (size_t i = 0; i < size; ++i) samples[i] = reader.load((group * size + i) % reader.size);
    Sample joined = samples[0];
    for (NamedTensor& entry : joined) {
      if (!takes_batch(*find_input(entry.name, inputs), size)) continue;
      entry.tensor = blaming(quote(describe(group)), [&] { return join(samples, entry); });
    }
    return joined;
  };
  return {(reader.size + size - 1) / size, load, describe};
}

}  // namespace onnxq
