#include "data/audio/features.h"

#include <cmath>
#include <numeric>

#include "data/settings.h"

namespace onnxq {
namespace {

/// Attention's memory grows with the square of the length, and speech models train on less.
constexpr int kLongestSeconds = 30;

int bounded(const Settings& settings, const char* key, int fallback, int lowest, int highest) {
  const auto value = settings.get<double>(key, fallback);
  if (value < lowest || value > highest || value != std::floor(value)) {
    fail("{}: `{}` is {}; it must be a whole number from {} to {}", quote_path(settings.path()),
         key, value, lowest, highest);
  }
  return static_cast<int>(value);
}

void standardize(std::vector<float>& wave) {
  const auto count = static_cast<double>(wave.size());
  const double mean = std::accumulate(wave.begin(), wave.end(), 0.0) / count;
  double squares = 0;
  for (const float value : wave) squares += (value - mean) * (value - mean);
  const double deviation = std::sqrt(squares / count + 1e-7);
  for (float& value : wave) value = static_cast<float>((value - mean) / deviation);
}

}  // namespace

AudioRecipe read_audio_recipe(const std::filesystem::path& config, const InputSpec& input) {
  // From transformers 5, a processor's one file has a section for each of its parts.
  const Settings whole(config);
  const Settings settings =
      whole.has_section("feature_extractor") ? whole.section("feature_extractor")
      : whole.has_section("audio_processor") ? whole.section("audio_processor")
                                             : whole;
  AudioRecipe recipe{.rate = bounded(settings, "sampling_rate", 16'000, 1000, 384'000),
                     .padding = settings.get("padding_value", 0.0F)};
  // The oldest wav2vec2 files do not name their kind.
  const bool is_bare_waveform = settings.get("feature_size", 0) == 1;
  const auto kind = settings.get<std::string>("feature_extractor_type",
                                              is_bare_waveform ? "Wav2Vec2FeatureExtractor" : "");
  if (kind == "WhisperFeatureExtractor") {
    recipe.most_values =
        static_cast<size_t>(recipe.rate) * bounded(settings, "chunk_length", 30, 1, 600);
    recipe.pads = true;
    recipe.mel = {bounded(settings, "feature_size", 80, 1, 1024),
                  bounded(settings, "n_fft", 400, 2, recipe.rate - 1),
                  bounded(settings, "hop_length", 160, 16, recipe.rate)};
  } else if (kind == "Wav2Vec2FeatureExtractor") {
    recipe.pads = input.shape && input.shape->size() == 2 && input.shape->back() > 0;
    recipe.most_values = recipe.pads ? input.shape->back() : int64_t{recipe.rate} * kLongestSeconds;
    recipe.normalizes = settings.get("do_normalize", true);
  } else {
    fail(
        "{}: `feature_extractor_type` is {}, and onnxq prepares audio for WhisperFeatureExtractor "
        "and Wav2Vec2FeatureExtractor; save the model's features as .npy files",
        quote_path(config), kind.empty() ? "missing" : quote(kind));
  }
  return recipe;
}

std::string describe_recipe(const AudioRecipe& recipe) {
  std::string text = fmt::format("mono at {} Hz", recipe.rate);
  if (recipe.normalizes) text += ", zero mean and unit variance";
  if (recipe.pads)
    text +=
        fmt::format(", padded to {:g} s", static_cast<double>(recipe.most_values) / recipe.rate);
  return recipe.mel ? text + fmt::format(", {} log-mel bands", recipe.mel->bands) : text;
}

Tensor audio_features(std::vector<float> wave, const AudioRecipe& recipe) {
  if (recipe.normalizes) standardize(wave);
  if (recipe.pads) wave.resize(recipe.most_values, recipe.padding);
  if (recipe.mel) return log_mel(wave, recipe.rate, *recipe.mel);
  const Shape shape{1, std::ssize(wave)};
  return make_tensor(shape, std::move(wave));
}

}  // namespace onnxq
