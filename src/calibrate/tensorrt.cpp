#include "calibrate/tensorrt.h"

#include <bit>
#include <ranges>

#include "core/text.h"

namespace onnxq {
namespace {

using Ranges = std::map<std::string, Range>;

/// TensorRT's ranges are symmetric, and must not be empty.
float half_width(Range range) { return range.magnitude() > 0 ? range.magnitude() : 1; }

std::string provider_text(const Ranges& ranges) {
  std::string text;
  for (const auto& [name, range] : ranges) text += fmt::format("{} {}\n", name, half_width(range));
  return text;
}

std::string json_string(std::string_view text) {
  std::string result;
  for (const char letter : text) {
    const auto code = static_cast<unsigned char>(letter);
    const bool plain = letter != '"' && letter != '\\' && code >= ' ';
    result += plain ? std::string(1, letter) : fmt::format("\\u{:04x}", code);
  }
  return '"' + result + '"';
}

std::string provider_json(const Ranges& ranges) {
  const auto array = [](float value) {
    return fmt::format(R"({{"data": [{}], "dtype": "float32", "CLS": "numpy.array"}})", value);
  };
  std::string entries;
  for (const auto& [name, range] : ranges) {
    entries += fmt::format(R"({}{}: {{"lowest": {}, "highest": {}, "CLS": "TensorData"}})",
                           entries.empty() ? "" : ",\n", json_string(name), array(range.lowest),
                           array(range.highest));
  }
  // The method says which fields an entry has, and these are those of MinMax.
  return R"({"CLS": "TensorsData", "data": {)" + entries +
         R"(}, "calibration_method": {"CLS": "CalibrationMethod", )"
         R"("value": "CalibrationMethod.MinMax"}})"
         "\n";
}

/// A FlatBuffer written front to back in 32-bit words. References point forwards, so each is
/// reserved first and resolved when its target is reached.
class FlatBuffer {
 public:
  size_t add(size_t word = 0) {
    bytes_.append(4, '\0');
    store(bytes_.size() - 4, word);
    return bytes_.size() - 4;
  }

  void resolve(size_t reference) { store(reference, bytes_.size() - reference); }

  /// A table whose fields are one or two references. Returns where the first of them is.
  size_t add_table(size_t reference, size_t fields) {
    const size_t layout = add((4 + 2 * fields) | (4 + 4 * fields) << 16);  // Its size, the table's.
    add(4 | (fields == 2 ? 8 << 16 : 0));                                  // The fields' offsets.
    resolve(reference);
    const size_t table = add(bytes_.size() - layout);
    bytes_.append(4 * fields, '\0');
    return table + 4;
  }

  void add_string(size_t reference, std::string_view text) {
    resolve(reference);
    add(text.size());
    bytes_.append(text).append(4 - text.size() % 4, '\0');
  }

  const std::string& bytes() const { return bytes_; }

 private:
  void store(size_t position, size_t word) {
    for (size_t i = 0; i < 4; ++i) bytes_[position + i] = static_cast<char>(word >> (8 * i) & 0xff);
  }

  std::string bytes_;
};

std::string provider_flatbuffer(const Ranges& ranges) {
  FlatBuffer buffer;
  buffer.resolve(buffer.add_table(buffer.add(), 1));
  size_t slot = buffer.add(ranges.size());
  for (size_t i = 0; i < ranges.size(); ++i) buffer.add();
  for (const auto& [name, range] : std::views::reverse(ranges)) {
    slot += 4;
    const size_t key = buffer.add_table(slot, 2);
    buffer.add_string(key, name);
    buffer.add_string(key + 4, fmt::format("{}", half_width(range)));
  }
  return buffer.bytes();
}

/// The header names the calibrator that trtexec uses. Each entry is the bits of a scale.
std::string native_cache(const Ranges& ranges) {
  std::string text = "TRT-8601-EntropyCalibration2\n";
  for (const auto& [name, range] : ranges) {
    text += fmt::format("{}: {:08x}\n", name, std::bit_cast<uint32_t>(half_width(range) / 127));
  }
  return text;
}

}  // namespace

std::map<std::string, std::string> tensorrt_tables(const Ranges& ranges) {
  return {{"calibration.cache", provider_text(ranges)},
          {"calibration.flatbuffers", provider_flatbuffer(ranges)},
          {"calibration.json", provider_json(ranges)},
          {"tensorrt.cache", native_cache(ranges)}};
}

}  // namespace onnxq
