#include "data/audio/kaldi_fbank.h"

#include <cfloat>
#include <cmath>
#include <complex>
#include <numbers>
#include <numeric>
#include <unsupported/Eigen/FFT>

namespace onnxq {
namespace {

constexpr int64_t kKaldiWindow = 400;
constexpr int64_t kKaldiHop = 160;
constexpr int64_t kKaldiTransform = 512;

/// [bands, bins]: triangles of height 1, evenly spaced in mel from 20 Hz to 7600 Hz.
Eigen::MatrixXd kaldi_filters(int bands) {
  const auto mel_of = [](double hertz) { return 1127 * std::log1p(hertz / 700); };
  const double lowest = mel_of(20);
  const double spacing = (mel_of(7600) - lowest) / (bands + 1);
  return Eigen::MatrixXd::NullaryExpr(bands, kKaldiTransform / 2, [&](auto band, auto bin) {
    const double mel = mel_of(static_cast<double>(bin) * kKaldiRate / kKaldiTransform);
    return std::max(0.0, 1 - std::abs((mel - lowest) / spacing - static_cast<double>(band + 1)));
  });
}

/// The wave is mirrored at both ends, as often as a very short one needs.
double mirrored(std::span<const float> wave, int64_t position) {
  const int64_t period = 2 * std::ssize(wave);
  position = (position % period + period) % period;
  return wave[std::min(position, period - 1 - position)];
}

/// Takes out the mean, emphasizes high frequencies, and applies Povey's window.
void shape_frame(std::span<double> frame) {
  constexpr double kEmphasis = 0.97;
  const double mean = std::accumulate(frame.begin(), frame.end(), 0.0) / kKaldiWindow;
  for (double& value : frame) value -= mean;
  for (int64_t i = kKaldiWindow - 1; i >= 0; --i) {
    const double hann =
        0.5 - 0.5 * std::cos(2 * std::numbers::pi * static_cast<double>(i) / (kKaldiWindow - 1));
    frame[i] = (frame[i] - kEmphasis * frame[std::max<int64_t>(i - 1, 0)]) * std::pow(hann, 0.85);
  }
}

}  // namespace

Tensor kaldi_fbank(std::span<const float> wave, int bands) {
  const Eigen::MatrixXd filters = kaldi_filters(bands);
  const int64_t frames = (std::ssize(wave) + kKaldiHop / 2) / kKaldiHop;
  Eigen::FFT<double> transform;
  std::vector<double> frame(kKaldiTransform);
  std::vector<std::complex<double>> spectrum;
  std::vector<float> values;
  for (int64_t time = 0; time < frames; ++time) {
    const int64_t start = time * kKaldiHop + (kKaldiHop - kKaldiWindow) / 2;
    for (int64_t i = 0; i < kKaldiWindow; ++i) frame[i] = mirrored(wave, start + i);
    shape_frame(std::span(frame).first(kKaldiWindow));
    transform.fwd(spectrum, frame);
    const Eigen::VectorXd power =
        Eigen::VectorXcd::Map(spectrum.data(), filters.cols()).cwiseAbs2();
    for (int band = 0; band < bands; ++band) {
      const double energy = filters.row(band).dot(power);
      values.push_back(std::log(std::max(static_cast<float>(energy), FLT_EPSILON)));
    }
  }
  return make_tensor({1, frames, bands}, std::move(values));
}

}  // namespace onnxq
