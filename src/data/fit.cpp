#include "data/fit.h"

#include <algorithm>
#include <cstdint>

namespace onnxq {
namespace {

Shape fit_shape(const Shape& shape, const Shape& wanted) {
  Shape batched = shape;
  batched.insert(batched.begin(), 1);
  if (shape_fits(shape, wanted)) return shape;
  if (shape_fits(batched, wanted)) return batched;
  if (wanted.empty() && shape == Shape{1}) return {};

  std::string_view fix = "make the samples with the model's own preprocessing";
  if (batched.size() >= 4 && wanted.size() == 4) {
    const Shape& image = shape.size() == 4 ? shape : batched;
    if (shape_fits({image[0], image[3], image[1], image[2]}, wanted)) {
      fix = "move the channels in front of the height and width";
    } else if (shape_fits({image[0], image[2], image[3], image[1]}, wanted)) {
      fix = "move the channels behind the height and width";
    }
  }
  fail("its shape is {}, but the model takes {}; {}", format_shape(shape), format_shape(wanted),
       fix);
}

Tensor fit_tensor(const Tensor& tensor, const InputSpec& input) {
  if (input.type == DataType::undefined)
    fail("the model takes a sequence or a map there, and only tensors can be fed");
  const bool is_text = tensor.type == DataType::string && input.type == DataType::string;
  if (!is_text && (!is_numeric(tensor.type) || !is_numeric(input.type))) {
    fail("it is {} and the model takes {}; save it as that", type_name(tensor.type),
         type_name(input.type));
  }
  const Shape shape = input.shape ? fit_shape(tensor.shape, *input.shape) : tensor.shape;
  if (is_text) return reshaped(tensor, shape);
  Tensor result;
  try {
    result = convert(reshaped(tensor, shape), input.type);
  } catch (const Error& error) {
    fail("it is {} and the model takes {}: {}; save it as {}", type_name(tensor.type),
         type_name(input.type), error.what(), type_name(input.type));
  }
  const bool aligned = reinterpret_cast<uintptr_t>(result.data.get()) % kTensorAlignment == 0;
  return aligned ? result : copy_tensor(result.type, result.shape, result.bytes());
}

const Tensor* tensor_for(const Sample& sample, const InputSpec& input, const InputSpecs& inputs) {
  auto found = std::ranges::find(sample, input.name, &NamedTensor::name);
  if (found == sample.end()) {
    found = std::ranges::find_if(
        sample, [&](const NamedTensor& entry) { return find_input(entry.name, inputs) == &input; });
  }
  return found == sample.end() ? nullptr : &found->tensor;
}

[[noreturn]] void fail_missing(const std::vector<std::string>& missing, const Sample& sample,
                               const InputSpecs& inputs) {
  if (sample.size() == 1 && sample[0].name.empty()) {
    fail(
        "it holds one tensor, but the model has the inputs {}; use .npz files keyed by input "
        "name, or give NAME=PATH for each input",
        quote_list(required_names(inputs)));
  }
  std::vector<std::string> names;
  for (const NamedTensor& entry : sample) names.push_back(entry.name);
  const bool is_one = missing.size() == 1;
  fail("the model's {} {} {} missing (found {}); name each tensor after its input{}",
       is_one ? "input" : "inputs", quote_list(missing, missing.size()), is_one ? "is" : "are",
       names.empty() ? "nothing" : quote_list(names),
       std::ranges::contains(missing, "input_ids")
           ? ", or give JSON lines a `text`, or name their text with --text-columns"
           : "");
}

}  // namespace

std::vector<std::string> required_names(const InputSpecs& inputs) {
  std::vector<std::string> names;
  for (const InputSpec& input : inputs) {
    if (!input.has_default) names.push_back(input.name);
  }
  return names;
}

const InputSpec* find_input(std::string_view name, const InputSpecs& inputs) {
  auto found = std::ranges::find(inputs, name, &InputSpec::name);
  if (found == inputs.end() && (name.empty() || name == "arr_0")) {
    if (inputs.size() == 1) found = inputs.begin();
    if (required_names(inputs).size() == 1)
      found = std::ranges::find(inputs, false, &InputSpec::has_default);
  }
  return found == inputs.end() ? nullptr : &*found;
}

bool is_wanted(std::string_view name, const InputSpecs& inputs) {
  return inputs.empty() || find_input(name, inputs) != nullptr;
}

bool shape_fits(const Shape& shape, const Shape& wanted) {
  return std::ranges::equal(shape, wanted,
                            [](int64_t size, int64_t fixed) { return fixed < 0 || size == fixed; });
}

void require_inputs(const Sample& sample, const InputSpecs& inputs) {
  std::vector<std::string> missing;
  for (const InputSpec& input : inputs) {
    if (!input.has_default && !tensor_for(sample, input, inputs)) missing.push_back(input.name);
  }
  if (!missing.empty()) fail_missing(missing, sample, inputs);
}

const Tensor* pick_tensor(const Sample& sample, const InputSpec& input, const InputSpecs& inputs) {
  const Tensor* tensor = tensor_for(sample, input, inputs);
  if (!tensor && !input.has_default) require_inputs(sample, inputs);
  return tensor;
}

Sample fit_sample(const Sample& sample, const InputSpecs& inputs) {
  if (inputs.empty()) return sample;
  Sample result;
  for (const InputSpec& input : inputs) {
    if (const Tensor* tensor = pick_tensor(sample, input, inputs)) {
      const auto fit = [&] { return fit_tensor(*tensor, input); };
      result.push_back({input.name, blaming("tensor " + quote(input.name), fit)});
    }
  }
  return result;
}

}  // namespace onnxq
