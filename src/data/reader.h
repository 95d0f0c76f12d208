// What the readers of every format share.
#pragma once

#include <filesystem>
#include <functional>

#include "core/tensor.h"
#include "core/text.h"
#include "data/source.h"

namespace onnxq {

using InputSpecs = std::vector<InputSpec>;

/// Samples as plain values, so that a reader or an adapter is a function and not a class.
struct Reader {
  size_t size = 0;
  std::function<Sample(size_t)> load;
  std::function<std::string(size_t)> describe;
  bool holds_images = false;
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

/// `reader`, with the sample's description in front of each error from `load`.
Reader blaming_samples(Reader reader);

Samples as_samples(Reader reader);

/// One sample a file.
Reader read_files(std::vector<std::filesystem::path> files,
                  std::function<Sample(const std::filesystem::path&)> read);

void note(const Monitor& monitor, std::string_view message);
void warn(const Monitor& monitor, std::string_view message);

/// Refuses a tensor beyond the limits of a sample.
void check_tensor_size(DataType type, const Shape& shape);

}  // namespace onnxq
