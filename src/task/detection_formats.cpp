#include "task/detection_formats.h"

#include <algorithm>
#include <cmath>
#include <ranges>

#include "core/text.h"
#include "task/detection_details.h"

namespace onnxq {
namespace {

using Decoder = std::function<Findings(const Sample& outputs)>;

bool is_whole(float value) { return value == std::round(value); }

Box from_centre(const Box& box) {
  return {box[0] - box[2] / 2, box[1] - box[3] / 2, box[0] + box[2] / 2, box[1] + box[3] / 2};
}

/// Whether boxes are corners rather than a centre and a size, by how few are then inside out. Some
/// may be, among the candidates that a model does not mean.
bool are_corners(const Rows& rows, size_t first) {
  size_t upright = 0;
  size_t inside_out = 0;
  for (size_t row = 0; row < rows.size(); ++row) {
    const Box box = rows.box(row, first);
    if (box == Box{}) continue;  // It only pads the output.
    ++(box[2] >= box[0] && box[3] >= box[1] ? upright : inside_out);
  }
  return upright >= 9 * inside_out;
}

/// For each candidate of a raw YOLOX head: its cell's column and row, and its stride. Empty unless
/// the strides from 8 up give `count` cells on the input image.
std::vector<std::array<float, 3>> grid_cells(const Sample& inputs, size_t count) {
  const auto [height, width] = image_size(inputs).value_or(std::array<int64_t, 2>{});
  std::vector<std::array<float, 3>> cells;
  for (int64_t stride = 8; stride <= 64 && cells.size() < count; stride *= 2) {
    for (int64_t y = 0; y < height / stride; ++y) {
      for (int64_t x = 0; x < width / stride; ++x)
        cells.push_back({static_cast<float>(x), static_cast<float>(y), static_cast<float>(stride)});
    }
  }
  if (cells.size() != count) cells.clear();
  return cells;
}

/// Where a row of a finished detection has what.
struct Columns {
  size_t box = 0;
  size_t score = 0;
  size_t kind = 0;
  size_t width = 0;  ///< 0 for any, as masks' weights, key points or an angle may follow.
  bool names_image = false;
};

constexpr Columns kUltralytics{.box = 0, .score = 4, .kind = 5};
constexpr Columns kPaddle{.box = 2, .score = 1, .kind = 0, .width = 6};
constexpr Columns kYolov7{.box = 1, .score = 6, .kind = 5, .width = 7, .names_image = true};

/// Finished detections, a row each.
Decoder finished_rows(const Task& task, const Answers& answers, size_t position) {
  const Rows seen(answers.expected[position].tensor, false);
  constexpr size_t kPlainWidth = 6;
  if (seen.width < kPlainWidth || seen.tensor.rank() > 3) return {};
  // Where nothing is found every layout fits. Only Ultralytics' has an axis for the images.
  for (const Columns columns : seen.tensor.rank() == 3
                                   ? std::array{kUltralytics, kPaddle, kYolov7}
                                   : std::array{kPaddle, kYolov7, kUltralytics}) {
    if ((columns.width != 0 && seen.width != columns.width) ||
        !seen.all_in(columns.kind, is_whole) || !seen.all_in(columns.score, is_fraction) ||
        (columns.names_image && !seen.all_in(0, is_whole)))
      continue;
    const TrailingColumns trailing = columns.width == 0 && seen.width > kPlainWidth
                                         ? find_trailing_columns(task, answers, seen, kPlainWidth)
                                         : TrailingColumns();
    const bool has_corners = trailing.detail != BoxDetail::angle && are_corners(seen, columns.box);
    return [=, &inputs = answers.inputs](const Sample& outputs) {
      const Rows rows(outputs[position].tensor, false);
      Findings found;
      if (rows.width != seen.width) return found;
      for (size_t row = 0; row < rows.size(); ++row) {
        Detection& detection = found.detections.emplace_back(rows.candidate(
            row, rows.at(row, columns.score), std::llround(rows.at(row, columns.kind))));
        const Box box = rows.box(row, columns.box);
        detection.box = has_corners ? box : from_centre(box);
        if (columns.names_image) detection.image = std::llround(rows.at(row, 0));
      }
      add_trailing_details(trailing, rows, inputs, outputs, found);
      return found;
    };
  }
  return {};
}

/// One candidate an anchor: centre and size, then scores. YOLOv5 and YOLOX have anchors in rows and
/// an objectness first. YOLOv8 and later have them in columns, and RT-DETR in rows with boxes as
/// shares of the image; neither has an objectness. Masks' weights, key points or an angle may
/// follow.
Decoder anchor_rows(const Task& task, const Answers& answers, size_t position) {
  const Tensor& output = answers.expected[position].tensor;
  if (output.rank() != 3 || !is_floating(output.type)) return {};
  const bool is_transposed = output.shape[1] < output.shape[2] && output.shape[1] > 4 &&
                             Rows(output, true).all_in(4, is_fraction) &&
                             !Rows(output, false).all_in(4, is_fraction);
  const Rows seen(output, is_transposed);
  size_t end = 4;
  while (end < seen.width && seen.all_in(end, is_fraction)) ++end;
  if (end == 4) return {};
  const TrailingColumns trailing = find_trailing_columns(task, answers, seen, end);
  end = std::min(end, seen.width - trailing.count);
  constexpr size_t kMostQueries = 1000;
  const bool is_relative =
      seen.count <= kMostQueries && seen.all_in(0, is_fraction) && seen.all_in(2, is_fraction);
  const bool has_objectness = !is_transposed && !is_relative && end > 5;
  // Offsets within a cell are small, while decoded centres span the image.
  constexpr float kLargestOffset = 16;
  const bool is_raw = has_objectness && seen.all_in(0, [](float x) { return x < kLargestOffset; });
  const auto cells =
      is_raw ? grid_cells(answers.inputs, seen.count) : std::vector<std::array<float, 3>>();
  return [=, &inputs = answers.inputs](const Sample& outputs) {
    const Rows rows(outputs[position].tensor, is_transposed);
    Findings found{.classes = end - (has_objectness ? 5 : 4), .needs_suppression = !is_relative};
    if (rows.tensor.shape != seen.tensor.shape) return found;
    for (size_t row = 0; row < rows.size(); ++row) {
      Detection& detection =
          found.detections.emplace_back(rows.best(row, has_objectness ? 5 : 4, end));
      if (has_objectness) detection.score *= rows.at(row, 4);
      Box box = rows.box(row);
      if (!cells.empty()) {
        const auto [x, y, stride] = cells[row % rows.count];
        box = {(box[0] + x) * stride, (box[1] + y) * stride, std::exp(box[2]) * stride,
               std::exp(box[3]) * stride};
      }
      detection.box = from_centre(box);
    }
    add_trailing_details(trailing, rows, inputs, outputs, found);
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
Decoder boxes_with_scores(const Answers& answers, size_t boxes_at) {
  const Sample& expected = answers.expected;
  const Rows seen(expected[boxes_at].tensor, false);
  if (seen.width != 4 || expected.size() < 2 || !is_floating(expected[boxes_at].tensor.type))
    return {};
  const auto find = [&](std::initializer_list<std::string_view> words,
                        bool is_float) -> std::optional<size_t> {
    std::optional<size_t> first;
    for (size_t i = 0; i < expected.size(); ++i) {
      const auto& [name, tensor] = expected[i];
      if (i == boxes_at || !is_numeric(tensor.type) || tensor.size() < seen.size() ||
          lowercase(name).contains("keypoint") ||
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
  const bool has_corners = !are_logits && are_corners(seen, 0);
  const DetailOutputs details = find_detail_outputs(answers, seen);
  for (const size_t position : {boxes_at, *scores_at, labels_at.value_or(boxes_at)})
    answers.read.insert(expected[position].name);
  return [=](const Sample& outputs) {
    const Rows boxes(outputs[boxes_at].tensor, false);
    const Rows rows(outputs[*scores_at].tensor, is_transposed);
    const Rows labels(labels_at && labels_at != scores_at ? outputs[*labels_at].tensor : Tensor(),
                      false);
    const bool scores_each_class = classes > 1 && !labels.tensor.data;
    Findings found{.classes = scores_each_class ? classes : 0,
                   .needs_suppression = scores_each_class && !are_logits};
    if (boxes.width != seen.width || rows.tensor.size() != boxes.size() * classes) return found;
    for (size_t row = 0; row < boxes.size(); ++row) {
      Detection& detection = found.detections.emplace_back(
          are_logits    ? from_logits(rows, row, ends_with_background)
          : classes > 1 ? rows.best(row, first_class, classes)
                        : boxes.candidate(row, rows.tensor.values<float>()[row]));
      if (labels.tensor.data && labels.tensor.size() == boxes.size())
        detection.kind = std::llround(labels.tensor.values<float>()[row]);
      detection.box = has_corners ? boxes.box(row) : from_centre(boxes.box(row));
    }
    add_output_details(details, boxes, outputs, found);
    return found;
  };
}

Decoder recognise_format(const Task& task, const Answers& answers) {
  for (size_t i = 0; i < answers.expected.size(); ++i) {
    if (Decoder decoder = boxes_with_scores(answers, i)) return decoder;
  }
  for (size_t i = 0; i < answers.expected.size(); ++i) {
    for (const auto format : {finished_rows, anchor_rows}) {
      Decoder decoder = format(task, answers, i);
      if (!decoder) continue;
      answers.read.insert(answers.expected[i].name);
      return decoder;
    }
  }
  fail_form(answers, "the output of a YOLO or DETR model, or boxes with scores");
}

}  // namespace

Detections read_detections(const Task& task, const Answers& answers, float threshold) {
  const Decoder decode = recognise_format(task, answers);
  Detections both{decode(answers.expected), decode(answers.actual)};
  for (Findings* found : {&both.expected, &both.actual})
    std::erase_if(found->detections,
                  [&](const Detection& detection) { return !(detection.score > threshold); });
  return both;
}

}  // namespace onnxq
