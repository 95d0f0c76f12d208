#include "task/detection_formats.h"

#include <algorithm>
#include <cmath>
#include <ranges>

#include "core/text.h"
#include "task/outputs.h"

namespace onnxq {
namespace {

/// A tensor seen as rows of candidates, image after image.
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
  std::array<float, 4> box(size_t row, size_t first = 0) const {
    return {at(row, first), at(row, first + 1), at(row, first + 2), at(row, first + 3)};
  }
  /// The best of the columns from `first` up to `end`.
  Detection best(size_t row, size_t first, size_t end) const {
    size_t winner = first;
    for (size_t column = first; column < end; ++column)
      winner = at(row, column) > at(row, winner) ? column : winner;
    return {.score = at(row, winner),
            .kind = static_cast<int64_t>(winner - first),
            .image = static_cast<int64_t>(row / count)};
  }
};

using Decoder = std::function<std::vector<Detection>(const Sample& outputs)>;

bool is_whole(float value) { return value == std::round(value); }
bool is_fraction(float value) { return are_probabilities({&value, 1}); }

std::array<float, 4> from_centre(const std::array<float, 4>& box) {
  return {box[0] - box[2] / 2, box[1] - box[3] / 2, box[0] + box[2] / 2, box[1] + box[3] / 2};
}

/// For each candidate of a raw YOLOX head: its cell's column and row, and its stride. Empty unless
/// the strides from 8 up give `count` cells on the input image.
std::vector<std::array<float, 3>> grid_cells(const Sample& inputs, size_t count) {
  const auto image =
      std::ranges::find(inputs, 4, [](const NamedTensor& input) { return input.tensor.rank(); });
  if (image == inputs.end()) return {};
  const Shape& shape = image->tensor.shape;
  const size_t first = shape[3] == 3 ? 1 : 2;
  std::vector<std::array<float, 3>> cells;
  for (int64_t stride = 8; stride <= 64 && cells.size() < count; stride *= 2) {
    for (int64_t y = 0; y < shape[first] / stride; ++y) {
      for (int64_t x = 0; x < shape[first + 1] / stride; ++x)
        cells.push_back({static_cast<float>(x), static_cast<float>(y), static_cast<float>(stride)});
    }
  }
  if (cells.size() != count) cells.clear();
  return cells;
}

/// Finished detections, a row each: Ultralytics' (box, score, class), Paddle's (class, score, box)
/// and YOLOv7's (image, box, class, score).
Decoder finished_rows(const Tensor& output, size_t position) {
  const Rows seen(output, false);
  constexpr size_t kMostFinished = 1000;
  if (seen.count > kMostFinished) return {};
  struct Columns {
    size_t width, box, score, kind;
  };
  for (const Columns columns : {Columns{6, 0, 4, 5}, {6, 2, 1, 0}, {7, 1, 6, 5}}) {
    if (seen.width != columns.width || !seen.all_in(columns.kind, is_whole) ||
        !seen.all_in(columns.score, is_fraction))
      continue;
    return [=](const Sample& outputs) {
      const Rows rows(outputs[position].tensor, false);
      std::vector<Detection> found;
      for (size_t row = 0; row < rows.size() && rows.width == columns.width; ++row) {
        found.push_back({rows.box(row, columns.box), rows.at(row, columns.score),
                         std::llround(rows.at(row, columns.kind)),
                         columns.width == 7 ? std::llround(rows.at(row, 0))
                                            : static_cast<int64_t>(row / rows.count)});
      }
      return found;
    };
  }
  return {};
}

/// One candidate an anchor: centre and size, then scores. YOLOv5 and YOLOX have anchors in rows and
/// an objectness first. YOLOv8 and later have them in columns, and RT-DETR in rows with boxes as
/// shares of the image; neither has an objectness. Mask weights or key points may follow.
Decoder anchor_rows(const Answers& answers, size_t position) {
  const Tensor& output = answers.expected[position].tensor;
  if (output.rank() != 3 || !is_floating(output.type)) return {};
  const bool is_transposed = output.shape[1] < output.shape[2] && output.shape[1] > 4 &&
                             Rows(output, true).all_in(4, is_fraction) &&
                             !Rows(output, false).all_in(4, is_fraction);
  const Rows seen(output, is_transposed);
  size_t end = 4;
  while (end < seen.width && seen.all_in(end, is_fraction)) ++end;
  if (end == 4) return {};
  constexpr size_t kMostQueries = 1000;
  const bool is_relative =
      seen.count <= kMostQueries && seen.all_in(0, is_fraction) && seen.all_in(2, is_fraction);
  const bool has_objectness = !is_transposed && !is_relative && end > 5;
  // Offsets within a cell are small, while decoded centres span the image.
  constexpr float kLargestOffset = 16;
  const bool is_raw = has_objectness && seen.all_in(0, [](float x) { return x < kLargestOffset; });
  const auto cells =
      is_raw ? grid_cells(answers.inputs, seen.count) : std::vector<std::array<float, 3>>();
  return [=](const Sample& outputs) {
    const Rows rows(outputs[position].tensor, is_transposed);
    std::vector<Detection> found;
    for (size_t row = 0; row < rows.size() && rows.tensor.shape == seen.tensor.shape; ++row) {
      Detection& detection = found.emplace_back(rows.best(row, has_objectness ? 5 : 4, end));
      if (has_objectness) detection.score *= rows.at(row, 4);
      std::array<float, 4> box = rows.box(row);
      if (!cells.empty()) {
        const auto [x, y, stride] = cells[row % rows.count];
        box = {(box[0] + x) * stride, (box[1] + y) * stride, std::exp(box[2]) * stride,
               std::exp(box[3]) * stride};
      }
      detection.box = from_centre(box);
    }
    return found;
  };
}

/// DETR's last class means "no object", and takes most queries. Its successors have no such class,
/// and a sigmoid for each.
Detection from_logits(const Rows& logits, size_t row, bool has_background) {
  Detection detection = logits.best(row, 0, logits.width - (has_background ? 1 : 0));
  float others = has_background ? 0 : 1 + std::exp(-detection.score);
  for (size_t c = 0; c < logits.width && has_background; ++c)
    others += std::exp(logits.at(row, c) - detection.score);
  detection.score = 1 / others;
  return detection;
}

/// Boxes in one output and their scores in another, for each class or beside labels.
Decoder boxes_with_scores(const Sample& expected, size_t boxes_at) {
  const Rows seen(expected[boxes_at].tensor, false);
  if (seen.width != 4 || expected.size() < 2 || !is_floating(expected[boxes_at].tensor.type))
    return {};
  const auto find = [&](std::initializer_list<std::string_view> words,
                        bool is_float) -> std::optional<size_t> {
    std::optional<size_t> first;
    for (size_t i = 0; i < expected.size(); ++i) {
      const auto& [name, tensor] = expected[i];
      if (i == boxes_at || !is_numeric(tensor.type) || tensor.size() < seen.size() ||
          (seen.size() > 0 && tensor.size() % seen.size() != 0))
        continue;
      if (std::ranges::any_of(
              words, [&](std::string_view word) { return lowercase(name).contains(word); }))
        return i;
      if (!first && is_floating(tensor.type) == is_float) first = i;
    }
    return first;
  };
  const std::optional<size_t> scores_at = find({"score", "logit", "conf", "prob"}, true);
  if (!scores_at) return {};
  const std::optional<size_t> labels_at = find({"label", "classes"}, false);
  const Tensor& scores = expected[*scores_at].tensor;
  const size_t classes = seen.size() == 0 ? 1 : scores.size() / seen.size();
  const bool is_transposed = classes > 1 && std::cmp_not_equal(scores.shape.back(), classes);
  const Rows by_class(scores, is_transposed);
  const bool are_logits = classes > 1 && !are_probabilities(by_class.tensor.values<float>());
  // SSD's background class comes first, and is likewise the best for most boxes.
  const auto mostly_wins = [&](size_t kind) {
    return classes > 1 &&
           2 * static_cast<size_t>(std::ranges::count_if(
                   std::views::iota(size_t{0}, by_class.size()),
                   [&](size_t row) {
                     return std::cmp_equal(by_class.best(row, 0, classes).kind, kind) &&
                            by_class.at(row, kind) > 0.5F;
                   })) >
               by_class.size();
  };
  const bool ends_with_background = are_logits && mostly_wins(classes - 1);
  const size_t first_class = !are_logits && mostly_wins(0) ? 1 : 0;
  const bool are_corners =
      std::ranges::all_of(std::views::iota(size_t{0}, seen.size()), [&](size_t row) {
        return seen.at(row, 2) >= seen.at(row, 0) && seen.at(row, 3) >= seen.at(row, 1);
      });
  return [=](const Sample& outputs) {
    const Rows boxes(outputs[boxes_at].tensor, false);
    const Rows rows(outputs[*scores_at].tensor, is_transposed);
    const Rows labels(labels_at && labels_at != scores_at ? outputs[*labels_at].tensor : Tensor(),
                      false);
    std::vector<Detection> found;
    for (size_t row = 0; row < boxes.size() && rows.tensor.size() == boxes.size() * classes;
         ++row) {
      Detection& detection = found.emplace_back(
          are_logits    ? from_logits(rows, row, ends_with_background)
          : classes > 1 ? rows.best(row, first_class, classes)
                        : Detection{.score = rows.tensor.values<float>()[row],
                                    .image = static_cast<int64_t>(row / boxes.count)});
      if (labels.tensor.data && labels.tensor.size() == boxes.size())
        detection.kind = std::llround(labels.tensor.values<float>()[row]);
      detection.box = are_corners && !are_logits ? boxes.box(row) : from_centre(boxes.box(row));
    }
    return found;
  };
}

Decoder recognise_format(const Answers& answers) {
  for (size_t i = 0; i < answers.expected.size(); ++i) {
    if (Decoder decoder = boxes_with_scores(answers.expected, i)) return decoder;
  }
  for (size_t i = 0; i < answers.expected.size(); ++i) {
    if (Decoder decoder = finished_rows(answers.expected[i].tensor, i)) return decoder;
    if (Decoder decoder = anchor_rows(answers, i)) return decoder;
  }
  fail_form(answers, "the output of a YOLO or DETR model, or boxes with scores");
}

}  // namespace

Detections read_detections(const Answers& answers, float threshold) {
  const Decoder decode = recognise_format(answers);
  Detections both{decode(answers.expected), decode(answers.actual)};
  for (std::vector<Detection>* found : {&both.expected, &both.actual})
    std::erase_if(*found,
                  [&](const Detection& detection) { return !(detection.score > threshold); });
  return both;
}

}  // namespace onnxq
