// What a detector gives besides boxes: masks, key points and angles.
#pragma once

#include "task/detection_rows.h"

namespace onnxq {

/// The columns that end each row of a YOLO model's output.
struct TrailingColumns {
  BoxDetail detail = BoxDetail::none;
  size_t count = 0;
  size_t point_size = 0;
  size_t prototypes_at = 0;  ///< The output whose channels the columns weigh, for masks.
};

/// The metadata or an output of mask prototypes tells them. Failing both, they are guessed from the
/// columns from `first_unknown` on.
TrailingColumns find_trailing_columns(const Task& task, const Answers& answers, const Rows& rows,
                                      size_t first_unknown);

/// Gives the findings, which were read from `rows`, what those columns hold.
void add_trailing_details(const TrailingColumns& trailing, const Rows& rows, const Sample& inputs,
                          const Sample& outputs, Findings& findings);

/// The outputs with a mask or key points for each of `boxes`, as torchvision's models have.
struct DetailOutputs {
  std::optional<size_t> masks_at;
  std::optional<size_t> key_points_at;
  float mask_threshold = 0.5;
};

DetailOutputs find_detail_outputs(const Answers& answers, const Rows& boxes);

void add_output_details(const DetailOutputs& details, const Rows& boxes, const Sample& outputs,
                        Findings& findings);

/// The height and width of the first image among the inputs.
std::optional<std::array<int64_t, 2>> image_size(const Sample& inputs);

}  // namespace onnxq
