#include "samples.h"

#include <nanobind/ndarray.h>
#include <nanobind/stl/string.h>

#include <algorithm>

#include "onnxq/error.h"

namespace onnxq::python {
namespace nb = nanobind;
namespace {

using Array = nb::ndarray<nb::ro, nb::c_contig, nb::device::cpu>;

DataType element_type(const Array& array) {
  using enum DataType;
  using Code = nb::dlpack::dtype_code;
  struct Row {
    Code code;
    uint8_t bits;
    DataType type;
  };
  constexpr auto kRows = std::to_array<Row>({
      {Code::Float, 16, float16},
      {Code::Float, 32, float32},
      {Code::Float, 64, float64},
      {Code::Int, 8, int8},
      {Code::Int, 16, int16},
      {Code::Int, 32, int32},
      {Code::Int, 64, int64},
      {Code::UInt, 8, uint8},
      {Code::UInt, 16, uint16},
      {Code::UInt, 32, uint32},
      {Code::UInt, 64, uint64},
      {Code::Bool, 8, boolean},
  });
  const auto row = std::ranges::find_if(kRows, [&](const Row& known) {
    return static_cast<uint8_t>(known.code) == array.dtype().code &&
           known.bits == array.dtype().bits;
  });
  if (row == kRows.end()) throw Error("a sample holds an array of a type that ONNX lacks");
  return row->type;
}

}  // namespace

Samples wrap_samples(const nb::list& samples) {
  std::vector<Sample> wrapped;
  for (const nb::handle feed : samples) {
    Sample& sample = wrapped.emplace_back();
    for (const auto [name, value] : nb::cast<nb::dict>(feed)) {
      const auto array = std::make_shared<const Array>(nb::cast<Array>(value));
      const Shape shape(array->shape_ptr(), array->shape_ptr() + array->ndim());
      sample.push_back(
          {nb::cast<std::string>(name),
           make_tensor(element_type(*array), shape, {array, array->data()}, array->size())});
    }
  }
  return make_samples(std::move(wrapped));
}

}  // namespace onnxq::python
