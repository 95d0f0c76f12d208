#include "plan/overrides.h"

#include <fmt/ranges.h>

#include <cmath>
#include <limits>
#include <nlohmann/json.hpp>
#include <ranges>

#include "core/containers.h"
#include "data/reader.h"
#include "data/strict_json.h"
#include "data/text_file.h"

namespace onnxq {
namespace {

using Json = nlohmann::json;
constexpr int kVersion = 3;
constexpr std::string_view kFormat = "onnxq-overrides";

/// A number or a list of them, each from `lowest` to `highest`.
template <class T>
std::vector<T> read_numbers(std::string_view key, const Json& value, double lowest, double highest,
                            std::string_view wanted) {
  std::vector<T> numbers;
  for (const Json& item : value.is_array() ? value : Json::array({value})) {
    const double number = item.is_number() ? item.get<double>() : std::nan("");
    if (!(number >= lowest && number <= highest) ||
        (std::is_integral_v<T> && number != std::trunc(number)))
      refuse_value(key, value, wanted);
    numbers.push_back(static_cast<T>(number));
  }
  if (numbers.empty()) refuse_value(key, value, wanted);
  return numbers;
}

std::optional<bool> read_switch(const Json& entry, const char* key) {
  if (!entry.contains(key)) return std::nullopt;
  if (!entry[key].is_boolean()) refuse_value(key, entry[key], "true or false");
  return entry[key].get<bool>();
}

TensorOverride read_tensor(const Json& entry) {
  require_keys(entry,
               {"type", "range", "scale", "zero_point", "symmetric", "reduce_range", "axis"});
  constexpr double kLargest = 1e30;
  TensorOverride result{.symmetric = read_switch(entry, "symmetric"),
                        .reduce_range = read_switch(entry, "reduce_range")};
  if (entry.contains("type")) result.type = read_choice<DataType>("type", entry["type"]);
  if (entry.contains("range")) {
    constexpr std::string_view kWanted = "[lowest, highest]";
    const auto ends = read_numbers<float>("range", entry["range"], -kLargest, kLargest, kWanted);
    if (ends.size() != 2 || ends[0] > ends[1]) refuse_value("range", entry["range"], kWanted);
    result.range = join({}, {ends[0], ends[1]});
  }
  if (entry.contains("scale")) {
    if (result.range) fail("it has both `range` and `scale`; keep one");
    result.scales = read_numbers<float>("scale", entry["scale"], std::numeric_limits<float>::min(),
                                        kLargest, "a positive number, or a list of them");
  }
  if (entry.contains("zero_point")) {
    result.zero_points = read_numbers<int32_t>("zero_point", entry["zero_point"], -32768, 65535,
                                               "a code, or a list of them");
    if (result.zero_points.size() != result.scales.size())
      fail("it needs one `scale` for each `zero_point`");
  }
  result.per_tensor = entry.contains("axis") && entry["axis"].is_null();
  if (entry.contains("axis") && !result.per_tensor) {
    constexpr std::string_view kWanted = "an axis, or null for one scale";
    if (entry["axis"].is_array()) refuse_value("axis", entry["axis"], kWanted);
    result.axis = read_numbers<int>("axis", entry["axis"], -64, 64, kWanted).front();
  }
  return result;
}

Replay read_replay(const Json& entry) {
  require_keys(entry, {"effort", "equalized", "unclipped", "fitted", "form", "unscaled", "flags",
                       "steps", "scaled_tensors", "unclipped_tensors", "centred", "fit_samples",
                       "fused", "rotations", "scaled_first", "scaled_after_gates"});
  const auto read_names = [&](const char* key) {
    const Json names = entry.value(key, Json::array());
    if (!names.is_array() || !std::ranges::all_of(names, &Json::is_string))
      refuse_value(key, names, "a list of names");
    return names.get<std::vector<std::string>>();
  };
  // Version 1 named the steps that were kept.
  const std::vector<std::string> steps = read_names("steps");
  const auto decided = [&](const char* key, std::initializer_list<std::string_view> old_steps) {
    return read_switch(entry, key)
        .value_or(std::ranges::find_first_of(steps, old_steps) != steps.end());
  };
  return {
      read_choice<Effort>("effort", entry.value("effort", Json())),
      decided("equalized", {"equalization", "equalization, corrected"}),
      decided("unclipped", {"unclipped ranges"}),
      decided("fitted", {"weight rounding", "thorough weight rounding", "bias correction"}),
      entry.contains("form") ? std::optional(read_choice<Form>("form", entry["form"]))
                             : std::nullopt,
      read_names("unscaled"),
      entry.contains("flags") ? std::optional(read_names("flags")) : std::nullopt,
      entry.contains("scaled_tensors") ? std::optional(read_names("scaled_tensors")) : std::nullopt,
      read_names("unclipped_tensors"),
      read_switch(entry, "centred"),
      entry.contains("fit_samples")
          ? std::optional(
                read_numbers<size_t>("fit_samples", entry["fit_samples"], 1, 1e9, "a count")
                    .front())
          : std::nullopt,
      read_switch(entry, "fused").value_or(false),
      read_names("rotations"),
      read_switch(entry, "scaled_first").value_or(false),
      read_switch(entry, "scaled_after_gates").value_or(false)};
}

/// As a double, the float 0.1 would be written 0.10000000149011612.
double shortest(float value) { return Json::parse(fmt::to_string(value)).get<double>(); }

std::string format_tensor(const TensorOverride& tensor) {
  nlohmann::ordered_json entry = nlohmann::ordered_json::object();
  if (tensor.type) entry["type"] = choice_name(*tensor.type);
  if (tensor.range)
    entry["range"] = {shortest(tensor.range->lowest), shortest(tensor.range->highest)};
  for (const float scale : tensor.scales) entry["scale"].push_back(shortest(scale));
  if (!tensor.zero_points.empty()) entry["zero_point"] = tensor.zero_points;
  if (tensor.per_tensor) entry["axis"] = nullptr;
  if (tensor.axis) entry["axis"] = *tensor.axis;
  if (tensor.symmetric) entry["symmetric"] = *tensor.symmetric;
  if (tensor.reduce_range) entry["reduce_range"] = *tensor.reduce_range;
  return entry.dump();
}

/// One entry a line, to be edited by hand.
std::string format_section(const auto& entries, const auto& format_value) {
  std::string text;
  for (const auto& [name, value] : entries) {
    text += fmt::format("{}\n    {}: {}", text.empty() ? "" : ",",
                        Json(name).dump(-1, ' ', true, Json::error_handler_t::replace),
                        format_value(value));
  }
  return "{" + text + (text.empty() ? "}" : "\n  }");
}

}  // namespace

Overrides parse_overrides(std::string_view text) {
  const Json document = parse_strictly(text);
  const Json version = document.is_object() ? document.value("version", Json()) : Json();
  if (version.is_number() && version > kVersion)
    fail("it has version {}, and this onnxq reads {}; upgrade onnxq", version.dump(), kVersion);
  if ((version != 1 && version != 2 && version != kVersion) ||
      document.value("format", Json(kFormat)) != Json(kFormat))
    fail(R"(it is no overrides file; write {{"version": {}, "tensors": {{...}}}})", kVersion);
  require_keys(document, {"format", "version", "tensors", "nodes", "replay"});
  const auto section = [&](const char* key) {
    Json entries = document.value(key, Json::object());
    if (!entries.is_object()) refuse_value(key, entries, "an object keyed by name");
    return entries;
  };
  Overrides overrides;
  const Json tensors = section("tensors");
  const Json nodes = section("nodes");
  for (const auto& [name, entry] : tensors.items())
    overrides.tensors[name] = blaming("tensor " + quote(name), [&] { return read_tensor(entry); });
  for (const auto& [name, entry] : nodes.items())
    overrides.nodes[name] = read_choice<Form>(printable(name), entry);
  if (document.contains("replay"))
    overrides.replay = blaming("`replay`", [&] { return read_replay(document["replay"]); });
  return overrides;
}

Overrides load_overrides(const std::filesystem::path& path) {
  const std::string text = read_text(path);
  return blaming(quote_path(path), [&] { return parse_overrides(text); });
}

std::string format_overrides(const Overrides& overrides) {
  std::string text =
      fmt::format("{{\n  \"format\": \"{}\",\n  \"version\": {},\n", kFormat, kVersion);
  if (const std::optional<Replay>& replay = overrides.replay) {
    Json entry{{"effort", choice_name(replay->effort)}, {"equalized", replay->is_equalized},
               {"unclipped", replay->is_unclipped},     {"fitted", replay->is_fitted},
               {"unscaled", replay->unscaled},          {"unclipped_tensors", replay->unclipped}};
    if (replay->form) entry["form"] = choice_name(*replay->form);
    if (replay->scaled) entry["scaled_tensors"] = *replay->scaled;
    if (replay->fit_samples) entry["fit_samples"] = *replay->fit_samples;
    if (replay->is_centred) entry["centred"] = *replay->is_centred;
    if (replay->is_fused) entry["fused"] = true;
    if (!replay->rotations.empty()) entry["rotations"] = replay->rotations;
    if (replay->is_scaled_first) entry["scaled_first"] = true;
    if (replay->scales_after_gates) entry["scaled_after_gates"] = true;
    if (replay->flags) entry["flags"] = *replay->flags;
    text += fmt::format("  \"replay\": {},\n",
                        entry.dump(-1, ' ', true, Json::error_handler_t::replace));
  }
  const auto format_node = [](Form node) { return Json(choice_name(node)).dump(); };
  return text + fmt::format("  \"nodes\": {},\n  \"tensors\": {}\n}}\n",
                            format_section(overrides.nodes, format_node),
                            format_section(overrides.tensors, format_tensor));
}

}  // namespace onnxq
