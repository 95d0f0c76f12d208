#include "data/images.h"

#include "core/files.h"
#include "data/fit.h"
#include "data/image/decode.h"
#include "data/image/preprocess.h"
#include "data/image/resolve.h"

namespace onnxq {
namespace fs = std::filesystem;
namespace {

/// Judges by a few images spread over the folder.
bool look_like_text_lines(const std::vector<fs::path>& files) {
  constexpr size_t kProbes = 9;
  constexpr int kTallestLine = 200;
  const size_t probes = std::min(kProbes, files.size());
  size_t pages = 0;
  for (size_t i = 0; i < probes; ++i) {
    try {
      const Image image = decode_image(map_file(files[i * files.size() / probes]).bytes);
      pages += image.width < 1.5 * image.height ||
               (image.height > kTallestLine && image.width < 4.0 * image.height);
    } catch (const Error&) {
      continue;  // Reported if the image is used.
    }
  }
  return 2 * pages <= probes;
}

}  // namespace

bool asks_for_images(const ImageOptions& options) { return options != ImageOptions{}; }

Reader read_images(std::vector<fs::path> files, const fs::path& place, const ImageOptions& options,
                   const InputSpecs& inputs, const Monitor& monitor) {
  const InputSpec* input = find_input("", inputs);
  if (!input && !inputs.empty()) {
    fail("{} holds images, but the model has the inputs {}; give NAME=PATH for each input",
         quote_path(place), quote_list(required_names(inputs)));
  }
  const ImageRecipe recipe = resolve_recipe(options, input ? *input : InputSpec{}, place, monitor);
  note(monitor, fmt::format("{} in {}: {}", count_of(files.size(), "image"), quote_path(place),
                            describe_recipe(recipe)));
  if (recipe.geometry == Geometry::text_line && !look_like_text_lines(files)) {
    warn(monitor, fmt::format("the images in {} do not look like cropped lines of text, which is "
                              "what a recognizer sees; crop the lines out first",
                              quote_path(place)));
  }
  Reader reader = read_files(std::move(files), [recipe](const fs::path& path) -> Sample {
    try {
      return {{"", preprocess(decode_image(map_file(path).bytes), recipe)}};
    } catch (const Error& error) {
      fail("cannot read the image: {}; remove it or pass --skip-bad", error.what());
    }
  });
  reader.holds_images = true;
  return reader;
}

}  // namespace onnxq
