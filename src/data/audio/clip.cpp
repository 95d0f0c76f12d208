#include "data/audio/clip.h"

#include <sndfile.h>
#include <soxr.h>

#include <algorithm>
#include <cmath>
#include <memory>
#include <mutex>
#include <numeric>
#include <span>
#include <utility>

#include "core/text.h"

namespace onnxq {
namespace {

struct SoundFile {
  SF_INFO info{};
  std::unique_ptr<SNDFILE, int (*)(SNDFILE*)> handle{nullptr, sf_close};
};

std::string without_full_stop(std::string_view message) {
  return printable(message.substr(0, message.find_last_not_of(". \n") + 1));
}

/// libsndfile reads what there is of a WAV file that is cut short, without complaint.
void require_whole_wav(const SoundFile& file, const std::filesystem::path& path) {
  const int format = file.info.format & SF_FORMAT_TYPEMASK;
  if (format != SF_FORMAT_WAV && format != SF_FORMAT_WAVEX) return;
  SF_CHUNK_INFO data{.id = "data", .id_size = 4};
  const SF_CHUNK_ITERATOR* chunk = sf_get_chunk_iterator(file.handle.get(), &data);
  if (!chunk || sf_get_chunk_size(chunk, &data) != SF_ERR_NO_ERROR) return;
  // A program that writes to a pipe does not know the length, and states one of about 2 or 4 GB.
  constexpr unsigned kUnknownLength = 0x7f00'0000;
  std::error_code ignored;
  if (const uintmax_t size = std::filesystem::file_size(path, ignored);
      data.datalen < kUnknownLength && data.datalen > size)
    fail("it is cut short, at {} of {}", format_bytes(size), format_bytes(data.datalen));
}

SoundFile open_sound(const std::filesystem::path& path) {
  static std::mutex mutex;  // libsndfile keeps the reason why a file did not open in a global.
  const std::scoped_lock lock(mutex);
  SoundFile file;
#ifdef _WIN32
  file.handle.reset(sf_wchar_open(path.c_str(), SFM_READ, &file.info));
#else
  file.handle.reset(sf_open(path.c_str(), SFM_READ, &file.info));
#endif
  if (!file.handle) fail("{}", without_full_stop(sf_strerror(nullptr)));
  constexpr int kLowestRate = 1000;
  constexpr int kHighestRate = 1'000'000;
  if (file.info.samplerate < kLowestRate || file.info.samplerate > kHighestRate)
    fail("its header gives a rate of {} Hz", file.info.samplerate);
  require_whole_wav(file, path);
  return file;
}

std::vector<float> read_mono(const SoundFile& file, size_t most) {
  constexpr size_t kBlockFrames = 4096;
  const auto channels = static_cast<size_t>(file.info.channels);
  std::vector<float> block(kBlockFrames * channels);
  std::vector<float> mono;
  while (mono.size() < most) {
    const auto count = static_cast<size_t>(
        sf_readf_float(file.handle.get(), block.data(), static_cast<sf_count_t>(kBlockFrames)));
    if (sf_error(file.handle.get()) != SF_ERR_NO_ERROR)
      fail("{}", without_full_stop(sf_strerror(file.handle.get())));
    for (size_t i = 0; i < count; ++i) {
      const auto frame = std::span(block).subspan(i * channels, channels);
      mono.push_back(std::reduce(frame.begin(), frame.end()) / static_cast<float>(channels));
    }
    if (count < kBlockFrames) break;
  }
  // An MP3's stated length is an estimate, and a stream may state none.
  const bool knows_length =
      file.info.frames != SF_COUNT_MAX && (file.info.format & SF_FORMAT_TYPEMASK) != SF_FORMAT_MPEG;
  if (knows_length && mono.size() < most && std::cmp_less(mono.size(), file.info.frames))
    fail("only {} of its {} frames can be decoded", mono.size(), file.info.frames);
  return mono;
}

std::vector<float> resample(const std::vector<float>& wave, int from, int to) {
  std::vector<float> result(wave.size() * to / from + 1);
  // The quality that librosa and the datasets library use.
  const soxr_quality_spec_t quality = soxr_quality_spec(SOXR_HQ, 0);
  size_t count = 0;
  const soxr_error_t error =
      soxr_oneshot(from, to, 1, wave.data(), wave.size(), nullptr, result.data(), result.size(),
                   &count, nullptr, &quality, nullptr);
  if (error) fail("{}", error);
  result.resize(count);
  return result;
}

}  // namespace

std::vector<float> read_clip(const std::filesystem::path& path, int rate, size_t most) {
  const SoundFile file = open_sound(path);
  const int stored_rate = file.info.samplerate;
  // A second more, since the resampler's filter reaches past the cut.
  std::vector<float> wave = read_mono(file, most * stored_rate / rate + stored_rate);
  if (!std::ranges::all_of(wave, [](float value) { return std::isfinite(value); }))
    fail("it holds NaN or infinity");
  if (stored_rate != rate && !wave.empty()) wave = resample(wave, stored_rate, rate);
  if (wave.empty()) fail("it holds no sound");
  wave.resize(std::min(wave.size(), most));
  return wave;
}

std::optional<double> clip_seconds(const std::filesystem::path& path) {
  try {
    const SF_INFO info = open_sound(path).info;
    if (info.frames == SF_COUNT_MAX) return std::nullopt;
    return static_cast<double>(info.frames) / info.samplerate;
  } catch (const Error&) {
    return std::nullopt;
  }
}

}  // namespace onnxq
