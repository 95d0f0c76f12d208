#pragma once

#include <stdexcept>

namespace onnxq {

/// A failure whose message names the file, node or tensor, the rule broken and the fix.
class Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// The options contradict each other or are out of range.
class UsageError : public Error {
 public:
  using Error::Error;
};

/// No model meets the accuracy budget. The message says what was reached.
class BudgetError : public Error {
 public:
  using Error::Error;
};

}  // namespace onnxq
