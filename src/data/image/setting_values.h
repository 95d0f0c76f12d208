// Sizes and channel statistics in a JSON file of settings, checked.
#pragma once

#include "data/image/recipe.h"
#include "data/settings.h"

namespace onnxq {

/// `size`, which was read from `key`, if it is a whole number of pixels.
int64_t checked_pixels(const Settings& settings, const char* key, double size);

/// Sets the mean and the deviation, each from one number or a list of one or three.
void read_normalization(const Settings& settings, const char* mean_key, const char* deviation_key,
                        ImageRecipe& recipe);

void check_crop_fraction(const Settings& settings, double fraction);

[[noreturn]] void fail_unsupported(const Settings& settings, const char* key);

}  // namespace onnxq
