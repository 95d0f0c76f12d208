#include "calibrate/statistics_file.h"

#include <charconv>
#include <cmath>
#include <nlohmann/json.hpp>

#include "core/text.h"
#include "numerics/kernels.h"
#include "onnxq/process.h"

namespace onnxq {
namespace {
using nlohmann::json;

constexpr const char* kFormat = "onnxq-statistics";
constexpr int kVersion = 1;

[[noreturn]] void fail_damaged(std::string_view what) {
  fail("it is damaged ({}); make it again with `onnxq calibrate`", what);
}

void require(bool condition, std::string_view what) {
  if (!condition) fail_damaged(what);
}

json write_range(Range range) { return json::array({range.lowest, range.highest}); }

json write_tensor(const TensorStatistics& seen) {
  json channels = json::array();
  for (const Range range : seen.channels) channels.push_back(write_range(range));
  json pages = json::object();
  for (const auto& [index, counts] : seen.histogram.pages) pages[std::to_string(index)] = counts;
  return {{"range", write_range(seen.range)},
          {"channel_axis", seen.channel_axis},
          {"channels", channels},
          {"runs", seen.runs},
          {"count", seen.count},
          {"mask_values", seen.mask_values},
          {"invalid_values", seen.invalid_values},
          {"zeros", seen.histogram.zeros},
          {"histogram", pages}};
}

uint64_t read_count(const json& value) {
  constexpr uint64_t kMostCount = uint64_t{1} << 56;
  require(value.is_number_unsigned() && value.get<uint64_t>() < kMostCount, "a count is invalid");
  return value.get<uint64_t>();
}

Range read_range(const json& value) {
  const auto lowest = value.at(0).get<double>();
  const auto highest = value.at(1).get<double>();
  require(-kExtremeMagnitude < lowest && lowest <= 0 && 0 <= highest && highest < kExtremeMagnitude,
          "a range is invalid");
  return {static_cast<float>(lowest), static_cast<float>(highest)};
}

void read_page(const std::string& key, const json& counts, Histogram& histogram) {
  constexpr uint16_t kExponents = 256;
  uint16_t index = 0;
  const auto [end, error] = std::from_chars(key.data(), key.data() + key.size(), index);
  require(error == std::errc{} && end == key.data() + key.size() && index < 2 * kExponents &&
              std::ldexp(1.0, index % kExponents - 127) < kExtremeMagnitude &&
              counts.size() == Histogram::kPageBins,
          "a histogram is invalid");
  auto& page = histogram.pages[index];
  for (size_t i = 0; i < page.size(); ++i) page[i] = read_count(counts.at(i));
}

TensorStatistics read_tensor(const json& value) {
  TensorStatistics seen{.range = read_range(value.at("range")),
                        .histogram = {.zeros = read_count(value.at("zeros"))},
                        .runs = read_count(value.at("runs")),
                        .count = read_count(value.at("count")),
                        .mask_values = read_count(value.at("mask_values")),
                        .invalid_values = read_count(value.at("invalid_values"))};
  const auto axis = value.at("channel_axis").get<double>();
  require(axis == 1 || axis == -1, "a channel axis is invalid");
  seen.channel_axis = static_cast<int>(axis);
  for (const json& range : value.at("channels")) seen.channels.push_back(read_range(range));
  for (const auto& [key, counts] : value.at("histogram").items()) {
    read_page(key, counts, seen.histogram);
  }
  return seen;
}

SavedStatistics read_file(const json& root) {
  if (!root.is_object() || !root.contains("format") || root.at("format") != kFormat) {
    fail("it is not a statistics file, or is cut short; make one with `onnxq calibrate`");
  }
  if (const uint64_t found = read_count(root.at("version")); found != kVersion) {
    fail("it has format version {}, and this onnxq reads version {}; upgrade onnxq", found,
         kVersion);
  }
  SavedStatistics saved{root.at("model").get<std::string>(), read_count(root.at("samples"))};
  for (const auto& [key, value] : root.at("tensors").items()) {
    saved.tensors[key] = read_tensor(value);
  }
  return saved;
}

}  // namespace

std::string format_statistics(const SavedStatistics& saved) {
  // A line for each tensor, which suits grep and diff.
  std::string text = fmt::format(
      R"({{"format": "{}", "version": {}, "onnxq": "{}", "model": {}, "samples": {}, "tensors": {{)",
      kFormat, kVersion, version(), json(saved.model).dump(), saved.samples);
  std::string_view separator = "\n";
  for (const auto& [key, seen] : saved.tensors) {
    text += fmt::format("{}{}: {}", separator, json(key).dump(), write_tensor(seen).dump());
    separator = ",\n";
  }
  return text + "\n}}\n";
}

SavedStatistics parse_statistics(std::string_view text) {
  try {
    return read_file(json::parse(text, nullptr, /*allow_exceptions=*/false));
  } catch (const json::exception& error) {
    fail_damaged(printable(error.what()));
  }
}

}  // namespace onnxq
