// From a waveform to a model's input, as a preprocessor_config.json says.
#pragma once

#include "data/audio/log_mel.h"
#include "data/source.h"

namespace onnxq {

struct AudioRecipe {
  int rate = 0;
  size_t most_values = 0;  ///< Longer clips are cut.
  bool pads = false;       ///< Shorter ones are filled up.
  float padding = 0;
  bool normalizes = false;
  std::optional<MelOptions> mel;
};

/// The shape of `input` may fix a waveform's length.
AudioRecipe read_audio_recipe(const std::filesystem::path& config, const InputSpec& input);

std::string describe_recipe(const AudioRecipe& recipe);

Tensor audio_features(std::vector<float> wave, const AudioRecipe& recipe);

}  // namespace onnxq
