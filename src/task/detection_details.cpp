#include "task/detection_details.h"

#include <cmath>

#include "core/text.h"

namespace onnxq {
namespace {

/// The first and last pixel of a side of `pixels` that lie between two shares of it.
std::pair<int64_t, int64_t> pixel_range(float from, float to, int64_t pixels) {
  const auto pixel = [&](float share) {
    const auto size = static_cast<float>(pixels);
    return static_cast<int64_t>(std::fmin(std::fmax(std::ceil(share * size), 0.0F), size));
  };
  return {pixel(from), pixel(to)};
}

/// As in YOLACT (Bolya et al., 2019): a mask is where the weighted sum of the prototypes is
/// positive. `region` is in the pixels of an image of `size`.
std::vector<bool> weighted_mask(const Tensor& prototypes, const Rows& rows,
                                const Detection& detection, const Box& region,
                                std::array<int64_t, 2> size) {
  const int64_t channels = prototypes.shape[1];
  const int64_t height = prototypes.shape[2];
  const int64_t width = prototypes.shape[3];
  const auto tall = static_cast<float>(size[0]);
  const auto wide = static_cast<float>(size[1]);
  const auto [top, bottom] = pixel_range(region[1] / tall, region[3] / tall, height);
  const auto [left, right] = pixel_range(region[0] / wide, region[2] / wide, width);
  if (top >= bottom || left >= right) return {};
  std::vector<float> sums((bottom - top) * (right - left));
  for (int64_t c = 0; c < channels; ++c) {
    const float weight = rows.at(detection.row, rows.width - channels + c);
    const float* plane =
        prototypes.values<float>().data() + (detection.image * channels + c) * height * width;
    auto sum = sums.begin();
    for (int64_t y = top; y < bottom; ++y) {
      for (int64_t x = left; x < right; ++x) *sum++ += weight * plane[y * width + x];
    }
  }
  return {std::from_range, std::views::transform(sums, [](float sum) { return sum > 0; })};
}

std::vector<KeyPoint> read_key_points(size_t values, size_t point_size,
                                      const std::function<float(size_t)>& value) {
  std::vector<KeyPoint> points;
  for (size_t first = 0; first + point_size <= values; first += point_size)
    points.push_back({value(first), value(first + 1), point_size > 2 ? value(first + 2) : 1});
  return points;
}

}  // namespace

std::optional<std::array<int64_t, 2>> image_size(const Sample& inputs) {
  const auto image =
      std::ranges::find(inputs, 4, [](const NamedTensor& input) { return input.tensor.rank(); });
  if (image == inputs.end()) return std::nullopt;
  const Shape& shape = image->tensor.shape;
  const size_t first = shape[3] == 3 ? 1 : 2;
  return std::array{shape[first], shape[first + 1]};
}

TrailingColumns find_trailing_columns(const Task& task, const Answers& answers, const Rows& rows,
                                      size_t first_unknown) {
  using enum BoxDetail;
  constexpr size_t kBoxAndScore = 5;
  const size_t room = rows.width - kBoxAndScore;
  for (size_t i = 0; i < answers.expected.size() && task.detail.value_or(mask) == mask; ++i) {
    const auto& [name, tensor] = answers.expected[i];
    if (tensor.rank() != 4 || !is_floating(tensor.type) || !image_size(answers.inputs) ||
        std::cmp_not_equal(tensor.shape[0], rows.images) || std::cmp_greater(tensor.shape[1], room))
      continue;
    answers.read.insert(name);
    return {.detail = mask, .count = static_cast<size_t>(tensor.shape[1]), .prototypes_at = i};
  }
  const size_t point_values = task.key_points * task.key_point_size;
  if (task.detail == key_points && task.key_point_size >= 2 && point_values <= room)
    return {key_points, point_values, task.key_point_size};
  const size_t left = rows.width - first_unknown;
  if (room > 0 && task.detail.value_or(left == 1 ? angle : none) == angle) return {angle, 1};
  if (left == 0) return {};
  bool has_confidences = left % 3 == 0;
  for (size_t column = first_unknown + 2; has_confidences && column < rows.width; column += 3)
    has_confidences = rows.all_in(column, is_fraction);
  if (has_confidences || left % 2 == 0) return {key_points, left, has_confidences ? 3U : 2U};
  return {none, left};
}

void add_trailing_details(const TrailingColumns& trailing, const Rows& rows, const Sample& inputs,
                          const Sample& outputs, Findings& findings) {
  const size_t first = rows.width - trailing.count;
  if (trailing.detail == BoxDetail::angle) {
    for (Detection& detection : findings.detections)
      detection.angle = rows.at(detection.row, first);
  } else if (trailing.detail == BoxDetail::key_points) {
    findings.key_points = [=](const Detection& detection) {
      return read_key_points(trailing.count, trailing.point_size,
                             [&](size_t i) { return rows.at(detection.row, first + i); });
    };
  } else if (const auto size = image_size(inputs); size && trailing.detail == BoxDetail::mask) {
    const Tensor prototypes = convert(outputs[trailing.prototypes_at].tensor, DataType::float32);
    if (prototypes.rank() != 4 || std::cmp_not_equal(prototypes.shape[0], rows.images) ||
        std::cmp_not_equal(prototypes.shape[1], trailing.count))
      return;
    findings.mask = [=](const Detection& detection, const Box& region) {
      return weighted_mask(prototypes, rows, detection, region, *size);
    };
  }
}

DetailOutputs find_detail_outputs(const Answers& answers, const Rows& boxes) {
  DetailOutputs details;
  const int axes = boxes.tensor.rank() - 1;
  for (size_t i = 0; i < answers.expected.size(); ++i) {
    const auto& [name, tensor] = answers.expected[i];
    if (!is_numeric(tensor.type) || tensor.rank() < axes + 2 ||
        !std::equal(tensor.shape.begin(), tensor.shape.begin() + axes, boxes.tensor.shape.begin()))
      continue;
    if (lowercase(name).contains("mask") && !details.masks_at) {
      details.masks_at = i;
      if (!are_probabilities(convert(tensor, DataType::float32).values<float>()))
        details.mask_threshold = 0;
    } else if (tensor.rank() == axes + 2 && !details.key_points_at &&
               (tensor.shape.back() == 2 || tensor.shape.back() == 3)) {
      details.key_points_at = i;
    } else {
      continue;
    }
    answers.read.insert(name);
  }
  return details;
}

void add_output_details(const DetailOutputs& details, const Rows& boxes, const Sample& outputs,
                        Findings& findings) {
  const auto values_of = [count = boxes.size()](const Tensor& tensor, const Detection& detection) {
    const size_t each = tensor.size() / count;
    return tensor.values<float>().subspan(detection.row * each, each);
  };
  if (details.masks_at) {
    findings.mask = [=, masks = convert(outputs[*details.masks_at].tensor, DataType::float32)](
                        const Detection& detection, const Box& /*region*/) {
      const auto is_set = [&](float value) { return value > details.mask_threshold; };
      return std::vector<bool>(std::from_range,
                               std::views::transform(values_of(masks, detection), is_set));
    };
  }
  if (!details.key_points_at) return;
  const Tensor points = convert(outputs[*details.key_points_at].tensor, DataType::float32);
  if (points.rank() == 0 || points.shape.back() < 2) return;
  findings.key_points = [=](const Detection& detection) {
    const std::span<const float> values = values_of(points, detection);
    return read_key_points(values.size(), points.shape.back(), [&](size_t i) { return values[i]; });
  };
}

}  // namespace onnxq
