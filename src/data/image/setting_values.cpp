#include "data/image/setting_values.h"

#include <cmath>

namespace onnxq {
namespace {

PerChannel read_per_channel(const Settings& settings, const char* key) {
  const std::vector<double> values = settings.has_list(key)
                                         ? settings.get<std::vector<double>>(key, {})
                                         : std::vector{settings.get(key, 0.0)};
  if (!settings.has(key) || (values.size() != 1 && values.size() != 3))
    fail("{}: `{}` must hold one number or three", quote_path(settings.path()), key);
  return {values[0], values[1 % values.size()], values[2 % values.size()]};
}

}  // namespace

int64_t checked_pixels(const Settings& settings, const char* key, double size) {
  constexpr double kLargest = 100'000;
  if (size < 1 || size > kLargest || size != std::floor(size)) {
    fail("{}: `{}` must be a number of pixels from 1 to {}", quote_path(settings.path()), key,
         kLargest);
  }
  return static_cast<int64_t>(size);
}

void read_normalization(const Settings& settings, const char* mean_key, const char* deviation_key,
                        ImageRecipe& recipe) {
  recipe.mean = read_per_channel(settings, mean_key);
  recipe.deviation = read_per_channel(settings, deviation_key);
  if (std::ranges::min(recipe.deviation) <= 0)
    fail("{}: `{}` must be positive", quote_path(settings.path()), deviation_key);
}

void check_crop_fraction(const Settings& settings, double fraction) {
  if (fraction < 0.1 || fraction > 1) {
    fail("{} crops {:g} times the resized image, and onnxq crops from 0.1 to 1 times",
         quote_path(settings.path()), fraction);
  }
}

void fail_unsupported(const Settings& settings, const char* key) {
  fail("{}: onnxq cannot prepare images with `{}` set to {}", quote_path(settings.path()), key,
       quote(settings.values().value(key, nlohmann::json()).dump()));
}

}  // namespace onnxq
