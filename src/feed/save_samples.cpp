#include "onnxq/save_samples.h"

#include <algorithm>
#include <fstream>

#include "bundle/model_folder.h"
#include "core/text.h"
#include "data/folder.h"
#include "data/npz.h"
#include "feed/model_samples.h"
#include "graph/io.h"
#include "runtime/sample_loop.h"

namespace onnxq {
namespace fs = std::filesystem;
namespace {

/// The index comes first, so that the files sort into the samples' order.
std::string file_stem(const SampleSource& samples, size_t index) {
  constexpr size_t kLongestStem = 200;
  const size_t digits = std::max<size_t>(4, std::to_string(samples.size() - 1).size());
  const fs::path source = samples.describe(index);
  std::error_code ignored;
  const bool named =
      fs::is_regular_file(source, ignored) && source.stem().native().size() <= kLongestStem;
  return fmt::format("{:0{}}{}", index, digits, named ? "_" + source.stem().string() : "");
}

void require_written(bool succeeded, const fs::path& folder) {
  if (succeeded) return;
  fail("cannot write to {}; choose a folder that you can write to and that has room",
       quote_path(folder));
}

}  // namespace

size_t save_samples(const SampleInput& input, const fs::path& folder, SaveSamplesOptions options,
                    const Monitor& monitor) {
  if (!is_given(input)) fail_usage("no samples were given");
  if (options.model.empty() && !options.samples.state.empty()) fail_usage("--state needs --model");
  std::error_code error;
  if (fs::exists(folder, error) && (!is_folder(folder) || !list_folder(folder).empty())) {
    fail("{} exists and is not empty; give a new folder, so that two sets do not mix",
         quote_path(folder));
  }
  const Runtime runtime = load_runtime(options.runtime, monitor);
  Samples samples;
  if (options.model.empty()) {
    samples = open_samples(input, options.samples, {}, monitor);
  } else {
    const Model model = load_model(resolve_model(options.model, options.samples));
    samples = open_model_samples(input, options.samples, model, runtime);
  }

  // On the same file system, so that the finished files can be moved.
  const fs::path target = real_path(folder / ".").lexically_normal();
  const fs::path parent = (target.has_filename() ? target : target.parent_path()).parent_path();
  const TemporaryPath staging = TemporaryPath::folder_in(is_folder(folder) ? folder : parent);
  std::vector<std::string> names(samples->size());
  for_each_sample(runtime, *samples, "writing", [&](size_t index, const Sample& sample) {
    const bool single = sample.size() == 1;
    names[index] = file_stem(*samples, index) + (single ? ".npy" : ".npz");
    std::ofstream file(staging.path() / names[index], std::ios::binary);
    file << (single ? format_npy(sample[0].tensor) : format_npz(sample));
    file.close();
    require_written(file.good(), folder);
    return Commit{};
  });
  const auto uninterrupted = defer_interrupts();
  fs::create_directories(folder, error);
  for (const std::string& name : names) {
    fs::rename(staging.path() / name, folder / name, error);
    require_written(!error, folder);
  }
  return names.size();
}

}  // namespace onnxq
