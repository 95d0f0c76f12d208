// A detector's output seen as rows of candidates, image after image.
#pragma once

#include <ranges>

#include "task/detection_formats.h"
#include "task/outputs.h"

namespace onnxq {

inline bool is_fraction(float value) { return are_probabilities({&value, 1}); }

struct Rows {
  Tensor tensor;
  size_t images = 1;
  size_t count = 0;  ///< For each image.
  size_t width = 1;
  bool is_transposed = false;

  Rows(const Tensor& values, bool transposed)
      : tensor(is_numeric(values.type) ? convert(values, DataType::float32) : Tensor()),
        is_transposed(transposed) {
    if (tensor.rank() < 2) return;
    const AxisLayout layout = layout_around(tensor.shape, -2);
    images = layout.outer;
    count = transposed ? layout.inner : layout.channels;
    width = transposed ? layout.channels : layout.inner;
  }

  size_t size() const { return images * count; }
  float at(size_t row, size_t column) const {
    return tensor
        .values<float>()[is_transposed ? (row / count * width + column) * count + row % count
                                       : row * width + column];
  }
  bool all_in(size_t column, const auto& test) const {
    return std::ranges::all_of(std::views::iota(size_t{0}, size()),
                               [&](size_t row) { return test(at(row, column)); });
  }
  Box box(size_t row, size_t first = 0) const {
    return {at(row, first), at(row, first + 1), at(row, first + 2), at(row, first + 3)};
  }
  Detection candidate(size_t row, float score, int64_t kind = 0) const {
    return {.score = score, .kind = kind, .image = static_cast<int64_t>(row / count), .row = row};
  }
  /// The best of the columns from `first` up to `end`.
  Detection best(size_t row, size_t first, size_t end) const {
    size_t winner = first;
    for (size_t column = first; column < end; ++column)
      winner = at(row, column) > at(row, winner) ? column : winner;
    return candidate(row, at(row, winner), static_cast<int64_t>(winner - first));
  }
};

}  // namespace onnxq
