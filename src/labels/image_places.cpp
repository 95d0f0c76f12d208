#include "labels/image_places.h"

#include "core/files.h"
#include "data/image/decode.h"
#include "data/image/resolve.h"
#include "runtime/sample_loop.h"

namespace onnxq {

std::function<ImagePlace(size_t)> image_places(const Exam& exam) {
  std::vector<std::string> files;
  files.reserve(exam.set.labels.size());
  for (const Label& label : exam.set.labels) files.push_back(label.sample);
  const std::vector<InputSpec> inputs = input_specs(exam.model);
  const auto input = std::ranges::find_if(inputs, [&](const InputSpec& spec) {
    return std::ranges::any_of(exam.first.inputs, [&](const NamedTensor& fed) {
      return fed.name == spec.name && fed.tensor.rank() == 4;
    });
  });
  if (input == inputs.end() || !is_image(map_file(files[0]).bytes)) {
    fail_usage("labelled boxes are places in images, and {} is none; give --eval the image files",
               quote(files[0]));
  }
  const ImageRecipe recipe =
      resolve_recipe(exam.options.samples.images, *input, exam.model.file, files[0], {}).recipe;
  return [files, recipe](size_t label) {
    const Image image = decode_image(map_file(files[label]).bytes);
    return ImagePlace{{static_cast<double>(image.width), static_cast<double>(image.height)},
                      locate_image(image, recipe)};
  };
}

}  // namespace onnxq
