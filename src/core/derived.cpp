#include "core/derived.h"

#include <hwy/base.h>

#include <mutex>

#include "core/spill.h"

namespace onnxq {
namespace {

struct Deferred {
  Derivation derivation;
  mutable std::once_flag once;
  mutable Tensor kept;
};

/// A tensor's `data` is a `Deferred` exactly if it has this deleter.
struct DeferredDeleter {
  void operator()(const Deferred* deferred) const { delete deferred; }
};

const Deferred* deferred_of(const Tensor& tensor) {
  return std::get_deleter<DeferredDeleter>(tensor.data)
             ? static_cast<const Deferred*>(tensor.data.get())
             : nullptr;
}

template <class Word>
void widen_words(const Tensor& source, std::span<float> to) {
  const auto* from = reinterpret_cast<const Word*>(source.bytes().data());
  for (size_t i = 0; i < to.size(); ++i) to[i] = hwy::ConvertScalarTo<float>(from[i]);
}

/// By a table, since without F16C each conversion is a call into the compiler's library.
void widen_halves(const Tensor& source, std::span<float> to) {
  static const std::vector<float> table = [] {
    std::vector<float> values(1 << 16);
    for (size_t bits = 0; bits < values.size(); ++bits)
      values[bits] =
          hwy::F32FromF16(hwy::BitCastScalar<hwy::float16_t>(static_cast<uint16_t>(bits)));
    return values;
  }();
  const auto* from = reinterpret_cast<const uint16_t*>(source.bytes().data());
  for (size_t i = 0; i < to.size(); ++i) to[i] = table[from[i]];
}

}  // namespace

Tensor compute(const Derivation& derivation) {
  const Tensor source = computed(derivation.source);
  const TensorBuffer buffer = allocate_tensor(DataType::float32, source.shape);
  const std::span<float> values = buffer.values<float>();
  if (source.type == DataType::float16) {
    widen_halves(source, values);
  } else if (source.type == DataType::bfloat16) {
    widen_words<hwy::bfloat16_t>(source, values);
  } else {
    std::ranges::copy(source.values<float>(), values.begin());
  }
  const auto& [by_row, by_column] = derivation.factors;
  for (size_t row = 0; row < by_row.size(); ++row) {
    for (float& value : values.subspan(row * source.shape[1], source.shape[1]))
      value *= by_row[row];
  }
  for (size_t start = 0; !by_column.empty() && start < values.size(); start += by_column.size()) {
    for (size_t column = 0; column < by_column.size(); ++column)
      values[start + column] *= by_column[column];
  }
  return buffer.tensor;
}

Tensor derived(Derivation derivation) {
  const Shape shape = derivation.source.shape;
  if (may_stay_in_memory(byte_size(DataType::float32, derivation.source.size())))
    return compute(derivation);
  return {DataType::float32, shape,
          std::shared_ptr<const Deferred>(new Deferred{std::move(derivation)}, DeferredDeleter())};
}

const Derivation* derivation_of(const Tensor& tensor) {
  const Deferred* deferred = deferred_of(tensor);
  return deferred ? &deferred->derivation : nullptr;
}

Tensor computed(const Tensor& tensor) {
  const Derivation* derivation = derivation_of(tensor);
  return derivation ? reshaped(compute(*derivation), tensor.shape) : tensor;
}

void for_each_band(const Tensor& tensor,
                   const std::function<void(const Tensor& band, size_t first_row)>& visit) {
  const Derivation* derivation = derivation_of(tensor);
  if (!derivation || derivation->source.shape != tensor.shape || tensor.rank() < 2)
    return visit(computed(tensor), 0);
  constexpr size_t kBandValues = 1 << 18;  // They stay in cache.
  const auto rows = static_cast<size_t>(tensor.shape[0]);
  const size_t step = std::max<size_t>(kBandValues * rows / tensor.size(), 1);
  for (size_t first = 0; first < rows; first += step)
    visit(sliced(tensor, 0, first, std::min(step, rows - first)), first);
}

const void* kept_elements(const Tensor& tensor) {
  const Deferred& deferred = *deferred_of(tensor);
  std::call_once(deferred.once, [&] { deferred.kept = stowed(compute(deferred.derivation)); });
  return deferred.kept.data.get();
}

}  // namespace onnxq
