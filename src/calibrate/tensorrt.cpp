#include "calibrate/tensorrt.h"

#include <flatbuffers/flatbuffer_builder.h>

#include <bit>
#include <nlohmann/json.hpp>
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

std::string provider_json(const Ranges& ranges) {
  using nlohmann::json;
  const auto array = [](float value) {
    return json{{"data", json::array({value})}, {"dtype", "float32"}, {"CLS", "numpy.array"}};
  };
  json entries = json::object();
  for (const auto& [name, range] : ranges) {
    entries[name] = {
        {"lowest", array(range.lowest)}, {"highest", array(range.highest)}, {"CLS", "TensorData"}};
  }
  // The method says which fields an entry has, and these are those of MinMax.
  const json method{{"CLS", "CalibrationMethod"}, {"value", "CalibrationMethod.MinMax"}};
  const json document{{"CLS", "TensorsData"}, {"data", entries}, {"calibration_method", method}};
  return document.dump(-1, ' ', false, json::error_handler_t::replace) + "\n";
}

/// ONNX Runtime's schema is `table KeyValue { key: string; value: string; }` and, as the root,
/// `table TrtTable { dict: [KeyValue]; }`.
std::string provider_flatbuffer(const Ranges& ranges) {
  using Reference = flatbuffers::Offset<void>;
  flatbuffers::FlatBufferBuilder builder;
  const auto add_table = [&](std::initializer_list<Reference> fields) {
    const flatbuffers::uoffset_t start = builder.StartTable();
    flatbuffers::voffset_t number = 0;
    for (const Reference field : fields)
      builder.AddOffset(flatbuffers::FieldIndexToOffset(number++), field);
    return Reference(builder.EndTable(start));
  };
  std::vector<Reference> entries;
  for (const auto& [name, range] : std::views::reverse(ranges)) {
    entries.push_back(add_table({builder.CreateString(name).Union(),
                                 builder.CreateString(fmt::to_string(half_width(range))).Union()}));
  }
  builder.Finish(add_table({builder.CreateVector(entries).Union()}));
  return {reinterpret_cast<const char*>(builder.GetBufferPointer()), builder.GetSize()};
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
