#include "data/clips.h"

#include "data/audio/clip.h"
#include "data/audio/features.h"
#include "data/audio/kaldi_fbank.h"
#include "data/fit.h"
#include "data/folder.h"
#include "data/sequence_inputs.h"
#include "data/settings.h"

namespace onnxq {
namespace fs = std::filesystem;
namespace {

fs::path require_audio_config(const fs::path& named, const fs::path& model, const fs::path& place) {
  if (!named.empty() && !is_folder(named)) return named;
  const fs::path neighbour = named.empty() ? model : named / "model";
  fs::path config = find_beside(neighbour, kAudioConfig);
  if (config.empty()) config = find_beside(neighbour, kProcessorConfig);
  if (config.empty() && !named.empty()) return named / kAudioConfig;
  if (config.empty()) {
    fail(
        "{} holds audio, but no {} lies beside the model to say how it is prepared; give one "
        "with --audio-config",
        quote_path(place), kAudioConfig);
  }
  return config;
}

Sample read_features(const fs::path& path, const AudioRecipe& recipe, const InputSpecs& inputs) {
  std::vector<float> wave;
  try {
    wave = read_clip(path, recipe.rate, recipe.most_values);
  } catch (const Error& error) {
    fail("cannot read the clip: {}; remove it or pass --skip-bad", error.what());
  }
  std::vector<int64_t> real(wave.size(), 1);
  Sample sample{{"", audio_features(std::move(wave), recipe)}};
  const InputSpec* mask = find_role(inputs, InputRole::mask);
  if (mask && recipe.pads && !recipe.mel) {
    real.resize(recipe.most_values);
    sample.push_back({mask->name, make_tensor(sample[0].tensor.shape, std::move(real))});
  }
  return sample;
}

}  // namespace

Reader read_clips(std::vector<fs::path> files, const fs::path& place, const SampleOptions& options,
                  const InputSpecs& inputs, const fs::path& model, const Monitor& monitor) {
  const InputSpec* input = find_input("", inputs);
  if (!inputs.empty() && (!input || !is_floating(input->type))) {
    fail("{} holds audio, but the model takes {}; give it samples of those, or NAME=PATH for each",
         quote_path(place), quote_list(required_names(inputs)));
  }
  constexpr AudioRecipe kBare{.rate = kKaldiRate, .most_values = size_t{30} * kKaldiRate};
  const AudioRecipe recipe =
      input && input->name == kBareWaveform
          ? kBare
          : read_audio_recipe(require_audio_config(options.audio_config, model, place),
                              input ? *input : InputSpec{});
  note(monitor, fmt::format("{} in {}: {}", count_of(files.size(), "clip"), quote_path(place),
                            describe_recipe(recipe)));
  Reader reader = read_files(std::move(files), [recipe, inputs](const fs::path& path) {
    return read_features(path, recipe, inputs);
  });

  const double longest = static_cast<double>(recipe.most_values) / recipe.rate;
  std::vector<std::string> cut;
  for (size_t i = 0; i < std::min(reader.size, options.max_samples.value_or(SIZE_MAX)); ++i) {
    const std::optional<double> seconds = clip_seconds(reader.describe(i));
    // A damaged header shows now, and not when the long work reaches it.
    if (!seconds && !options.skip_bad) reader.load(i);
    if (seconds > longest) cut.push_back(reader.describe(i));
  }
  if (!cut.empty()) {
    warn(monitor, fmt::format("cut {} to {:g} s: {}", count_of(cut.size(), "clip"), longest,
                              quote_list(cut, 2)));
  }
  return reader;
}

}  // namespace onnxq
