#include "data/audio/log_mel.h"

#include <algorithm>
#include <cmath>
#include <complex>
#include <numbers>
#include <unsupported/Eigen/FFT>

namespace onnxq {
namespace {

// Slaney's mel scale is linear up to 1 kHz, which is 15 mel, and then takes 27 mel to reach 6.4
// kHz.
constexpr double kKneeHz = 1000;
constexpr double kKneeMel = 15;
constexpr double kMelsPerRatio = 27;
constexpr double kRatio = 6.4;
/// Whisper's filters end here at any sampling rate.
constexpr double kTopHz = 8000;

double hertz_of(double mel) {
  return kKneeHz *
         (mel < kKneeMel ? mel / kKneeMel : std::pow(kRatio, (mel - kKneeMel) / kMelsPerRatio));
}

struct MelFilter {
  size_t first_bin = 0;
  std::vector<double> weights;
};

/// Triangles of equal area, each from its lower neighbour's peak to its upper neighbour's.
std::vector<MelFilter> mel_filters(int rate, const MelOptions& options) {
  const double top = kKneeMel + kMelsPerRatio * std::log(kTopHz / kKneeHz) / std::log(kRatio);
  const auto edge = [&](int index) { return hertz_of(top * index / (options.bands + 1)); };
  const int last_bin = options.window / 2;
  std::vector<MelFilter> filters(options.bands);
  for (int band = 0; band < options.bands; ++band) {
    const double low = edge(band);
    const double peak = edge(band + 1);
    const double high = edge(band + 2);
    for (int bin = 0; bin <= last_bin; ++bin) {
      const double hertz = 0.5 * rate * bin / last_bin;
      const double height = std::min((hertz - low) / (peak - low), (high - hertz) / (high - peak));
      if (height <= 0) continue;
      if (filters[band].weights.empty()) filters[band].first_bin = bin;
      filters[band].weights.push_back(2 * height / (high - low));
    }
  }
  return filters;
}

}  // namespace

Tensor log_mel(std::span<const float> wave, int rate, const MelOptions& options) {
  const std::vector<MelFilter> filters = mel_filters(rate, options);
  std::vector<double> hann(options.window);
  for (int i = 0; i < options.window; ++i)
    hann[i] = std::pow(std::sin(std::numbers::pi * i / options.window), 2);

  const int64_t last = std::ssize(wave) - 1;
  const int64_t frames = std::ssize(wave) / options.hop;
  Eigen::FFT<double> transform;
  std::vector<double> frame(options.window);
  std::vector<std::complex<double>> spectrum;
  std::vector<float> values(options.bands * frames);
  for (int64_t time = 0; time < frames; ++time) {
    // A frame is centred on its time, and the wave is mirrored at both ends.
    for (int i = 0; i < options.window; ++i) {
      const int64_t position = std::abs(time * options.hop + i - options.window / 2);
      frame[i] = hann[i] * wave[std::min(position, 2 * last - position)];
    }
    transform.fwd(spectrum, frame);
    for (int band = 0; band < options.bands; ++band) {
      double power = 0;
      size_t bin = filters[band].first_bin;
      for (const double weight : filters[band].weights)
        power += weight * std::norm(spectrum[bin++]);
      values[band * frames + time] = static_cast<float>(std::log10(std::max(power, 1e-10)));
    }
  }
  // The top 80 dB are kept, and brought to about -1 to 1.
  const float floor = std::ranges::max(values) - 8;
  for (float& value : values) value = (std::max(value, floor) + 4) / 4;
  return make_tensor({1, options.bands, frames}, std::move(values));
}

}  // namespace onnxq
