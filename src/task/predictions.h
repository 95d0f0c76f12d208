// Both models' answers as a task reads them, for scoring against each other or against labels.
#pragma once

#include "task/task.h"

namespace onnxq {

struct BestClasses {
  std::vector<int64_t> expected;  ///< For each row.
  std::vector<int64_t> actual;
  std::vector<bool> is_real;  ///< Which rows are no padding, if it has their number.
  size_t classes = 0;         ///< One score stands for two.
};
BestClasses read_classes(const Answers& answers);

struct DecodedStrings {
  std::vector<std::vector<int64_t>> expected;  ///< For each item of the batch.
  std::vector<std::vector<int64_t>> actual;
  size_t classes = 0;
};
DecodedStrings read_strings(const Task& task, const Answers& answers);

}  // namespace onnxq
