#include "data/source.h"

#include <algorithm>

#include "core/containers.h"
#include "data/arrays.h"
#include "data/fit.h"

namespace onnxq {
namespace fs = std::filesystem;
namespace {

class ReaderSource final : public SampleSource {
 public:
  explicit ReaderSource(Reader reader) : reader_(std::move(reader)) {}
  size_t size() const override { return reader_.size; }
  Sample load(size_t index) const override { return load_or_blame(reader_, index); }
  std::string describe(size_t index) const override { return reader_.describe(index); }

 private:
  Reader reader_;
};

std::vector<fs::path> list_array_files(const fs::path& path) {
  std::error_code error;
  if (fs::is_regular_file(path, error)) return {path};
  std::vector<fs::path> files;
  for (const fs::directory_entry& entry : fs::directory_iterator(path, error)) {
    if (!entry.path().filename().string().starts_with('.') &&
        is_one_of(lowercase(entry.path().extension().string()), {".npy", ".npz"})) {
      files.push_back(entry.path());
    }
  }
  if (error) fail("cannot read {}: {}; check the path", quote_path(path), error.message());
  if (files.empty()) fail("{} holds no samples; add .npy or .npz files", quote_path(path));
  std::ranges::sort(files);
  return files;
}

Reader open_reader(const SampleInput& input, const InputSpecs& inputs) {
  if (const auto* path = std::get_if<fs::path>(&input)) {
    return read_array_files(list_array_files(*path), inputs);
  }
  const auto* source = std::get_if<Samples>(&input);
  if (!source || !*source || (*source)->size() == 0) fail("no samples were given");
  return {(*source)->size(), [samples = *source](size_t i) { return samples->load(i); },
          [samples = *source](size_t i) { return samples->describe(i); }};
}

}  // namespace

Samples make_samples(std::vector<Sample> samples) {
  const size_t size = samples.size();
  return std::make_shared<ReaderSource>(
      Reader{size, [samples = std::move(samples)](size_t i) { return samples[i]; },
             [](size_t i) { return fmt::format("sample {}", i); }});
}

Samples open_samples(const SampleInput& input, const SampleOptions& options,
                     std::span<const InputSpec> inputs, const Monitor& /*monitor*/) {
  if (options.max_samples == 0U) fail_usage("--max-samples must be at least 1");
  const InputSpecs specs(inputs.begin(), inputs.end());
  Reader reader = open_reader(input, specs);
  reader.size = std::min(reader.size, options.max_samples.value_or(reader.size));
  reader.load = [load = reader.load, specs](size_t i) { return fit_sample(load(i), specs); };
  load_or_blame(reader, 0);  // So that samples for another model fail before any slow work.
  return std::make_shared<ReaderSource>(std::move(reader));
}

}  // namespace onnxq
