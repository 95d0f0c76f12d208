// What the readers of every format share.
#pragma once

#include <functional>

#include "core/tensor.h"
#include "core/text.h"
#include "data/source.h"

namespace onnxq {

using InputSpecs = std::vector<InputSpec>;

/// Samples as plain values, so that a reader or an adapter is a function and not a class. Errors
/// from `load` do not say which sample failed: `load_or_blame` adds that.
struct Reader {
  size_t size = 0;
  std::function<Sample(size_t)> load;
  std::function<std::string(size_t)> describe;
};

/// Calls `work`, putting `place` in front of the message of an error.
template <class Work>
auto blaming(std::string_view place, const Work& work) {
  try {
    return work();
  } catch (const UsageError&) {
    throw;
  } catch (const Error& error) {
    fail("{}: {}", place, error.what());
  }
}

Sample load_or_blame(const Reader& reader, size_t index);

/// Refuses a tensor beyond the limits of a sample.
void check_tensor_size(DataType type, const Shape& shape);

}  // namespace onnxq
