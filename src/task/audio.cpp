// Log-spectral distance: for each frame, the root mean square over frequency of the difference
// between the two power spectra in dB. Unlike SQNR it ignores phase, which the ear does too.
#include <cmath>
#include <complex>
#include <numbers>
#include <unsupported/Eigen/FFT>

#include "task/outputs.h"

namespace onnxq {
namespace {

constexpr size_t kWindow = 1024;
constexpr size_t kBins = kWindow / 2 + 1;

/// The power of each bin, frame after frame, under a Hann window at a quarter's hop.
std::vector<double> spectrogram(std::span<const float> wave) {
  Eigen::FFT<double> transform;
  std::vector<double> frame(kWindow);
  std::vector<std::complex<double>> spectrum;
  std::vector<double> powers;
  for (size_t start = 0; start == 0 || start + kWindow <= wave.size(); start += kWindow / 4) {
    const size_t length = std::min(kWindow, wave.size());
    for (size_t i = 0; i < length; ++i) {
      const double window =
          std::sin(std::numbers::pi * (static_cast<double>(i) + 0.5) / static_cast<double>(length));
      frame[i] = std::isfinite(wave[start + i]) ? wave[start + i] * window * window : 0;
    }
    transform.fwd(spectrum, frame);
    for (size_t bin = 0; bin < kBins; ++bin) powers.push_back(std::norm(spectrum[bin]));
  }
  return powers;
}

}  // namespace

bool can_be_waveform(const Tensor& tensor) {
  constexpr int64_t kShortestWave = 64;
  return is_floating(tensor.type) && tensor.rank() > 0 && tensor.shape.back() >= kShortestWave;
}

Tensor spectral_magnitudes(const Tensor& waves) {
  const auto length = static_cast<size_t>(waves.shape.back());
  std::vector<float> magnitudes;
  for (size_t start = 0; start < waves.size(); start += length) {
    for (const double power : spectrogram(waves.values<float>().subspan(start, length)))
      magnitudes.push_back(static_cast<float>(std::sqrt(power)));
  }
  return make_vector(std::move(magnitudes));
}

TaskTally score_audio(const Task& /*task*/, const Answers& answers) {
  const auto [expected, actual] = pick_output(answers, "wav", "a waveform", can_be_waveform);
  const auto length = static_cast<size_t>(expected.shape.back());
  TaskTally tally;
  for (size_t start = 0; start < expected.size(); start += length) {
    const std::vector<double> wanted = spectrogram(expected.values<float>().subspan(start, length));
    const std::vector<double> got = spectrogram(actual.values<float>().subspan(start, length));
    // What lies 70 dB under the loudest bin is not heard, but its logarithm would rule the sum.
    const double floor = 1e-7 * std::ranges::max(wanted) + 1e-30;
    for (size_t first = 0; first < wanted.size(); first += kBins) {
      double squares = 0;
      for (size_t i = first; i < first + kBins; ++i)
        squares += std::pow(10 * std::log10((wanted[i] + floor) / (got[i] + floor)), 2);
      tally.value += std::sqrt(squares / kBins);
      tally.weight += 1;
    }
  }
  return tally;
}

}  // namespace onnxq
