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

/// DETR and its kin also take a mask of the pixels that are not padding.
const InputSpec* find_pixel_mask(const InputSpecs& inputs) {
  const std::vector<std::string> names = required_names(inputs);
  const bool has_both = names.size() == 2 && std::ranges::contains(names, "pixel_values") &&
                        std::ranges::contains(names, "pixel_mask");
  return has_both ? find_input("pixel_mask", inputs) : nullptr;
}

/// An image that is alone in its batch has no padding. The model may fix the mask's size.
Tensor whole_image_mask(const InputSpec& mask, const Tensor& pixels) {
  Shape shape{1, pixels.shape[pixels.rank() - 2], pixels.shape.back()};
  for (size_t axis = 1; mask.shape && mask.shape->size() == 3 && axis < 3; ++axis) {
    if ((*mask.shape)[axis] > 0) shape[axis] = (*mask.shape)[axis];
  }
  check_tensor_size(DataType::int64, shape);
  return make_tensor(shape, std::vector<int64_t>(shape[1] * shape[2], 1));
}

}  // namespace

bool asks_for_images(const ImageOptions& options) { return options != ImageOptions{}; }

Reader read_images(std::vector<fs::path> files, const fs::path& place, const ImageOptions& options,
                   const InputSpecs& inputs, const fs::path& model, const Monitor& monitor) {
  const InputSpec* mask = find_pixel_mask(inputs);
  const InputSpec* input = find_input(mask ? "pixel_values" : "", inputs);
  if (!input && !inputs.empty()) {
    fail("{} holds images, but the model has the inputs {}; give NAME=PATH for each input",
         quote_path(place), quote_list(required_names(inputs)));
  }
  const SourcedRecipe resolved =
      resolve_recipe(options, input ? *input : InputSpec{}, model, place, monitor);
  const ImageRecipe& recipe = resolved.recipe;
  note(monitor, fmt::format("{} in {}: {}{}", count_of(files.size(), "image"), quote_path(place),
                            describe_recipe(recipe),
                            resolved.source.empty() ? "" : "; inferred from " + resolved.source));
  if (recipe.geometry == Geometry::text_line && !look_like_text_lines(files)) {
    warn(monitor, fmt::format("the images in {} do not look like cropped lines of text, which is "
                              "what a recognizer sees; crop the lines out first",
                              quote_path(place)));
  }
  const std::optional<InputSpec> wanted = mask ? std::optional(*mask) : std::nullopt;
  Reader reader = read_files(std::move(files), [recipe, wanted](const fs::path& path) -> Sample {
    try {
      const Tensor pixels = preprocess(decode_image(map_file(path).bytes), recipe);
      if (!wanted) return {{"", pixels}};
      return {{"pixel_values", pixels}, {wanted->name, whole_image_mask(*wanted, pixels)}};
    } catch (const Error& error) {
      fail("cannot read the image: {}; remove it or pass --skip-bad", error.what());
    }
  });
  reader.holds_images = true;
  return reader;
}

}  // namespace onnxq
