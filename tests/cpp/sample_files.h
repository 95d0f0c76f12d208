// A scratch folder of sample files, and short ways to read them back.
#pragma once

#include <filesystem>
#include <fstream>

#include "core/files.h"
#include "core/tensor.h"
#include "data/source.h"
#include "expect_error.h"

namespace onnxq {

class SampleFiles : public testing::Test {
 protected:
  std::filesystem::path write(const std::string& name, std::string_view bytes) const {
    std::filesystem::path path = folder / name;
    std::filesystem::create_directories(path.parent_path());
    std::ofstream(path, std::ios::binary) << bytes;
    return path;
  }

  Samples open(const SampleInput& input) {
    Monitor monitor;
    monitor.warning = [this](std::string_view message) { (heard += message) += '\n'; };
    monitor.note = monitor.warning;
    return open_samples(input, options, inputs, monitor);
  }

  /// A callable that reads every sample, for `fails_with`.
  auto reading(const SampleInput& input) {
    return [this, input] {
      const Samples samples = open(input);
      for (size_t i = 0; i < samples->size(); ++i) samples->load(i);
    };
  }

  TemporaryPath scratch = TemporaryPath::folder();
  std::filesystem::path folder = scratch.path();
  std::vector<InputSpec> inputs = {{"x", DataType::float32, Shape{-1, -1}}};
  SampleOptions options;
  std::string heard;  ///< Notes and warnings.
};

inline std::span<const std::byte> bytes_of(std::string_view text) {
  return std::as_bytes(std::span(text));
}

inline std::vector<double> numbers(const Tensor& tensor) {
  const Tensor wide = convert(tensor, DataType::float64);
  return {wide.values<double>().begin(), wide.values<double>().end()};
}

}  // namespace onnxq
