// Options spelled as the flags that would set them.
#pragma once

#include <fmt/ranges.h>

#include "onnxq/samples.h"

namespace onnxq {

/// What follows the flag, once for each time that it is given. Samples in memory have no spelling.
template <class T>
std::vector<std::string> flag_values(const T& value) {
  if constexpr (kIsA<T, std::optional>) {
    return value ? flag_values(*value) : std::vector<std::string>();
  } else if constexpr (std::is_same_v<T, SampleInput>) {
    const auto* path = std::get_if<std::filesystem::path>(&value);
    return path ? flag_values(*path) : std::vector<std::string>();
  } else if constexpr (std::is_same_v<T, std::filesystem::path>) {
    return {value.string()};
  } else if constexpr (std::is_same_v<T, std::vector<std::filesystem::path>>) {
    std::vector<std::string> names;
    names.reserve(value.size());
    for (const std::filesystem::path& path : value) names.push_back(path.string());
    return names;
  } else if constexpr (kIsA<T, std::vector>) {
    return {fmt::to_string(fmt::join(value, ","))};
  } else if constexpr (std::is_enum_v<T>) {
    return {std::string(choice_name(value))};
  } else {
    return {fmt::to_string(value)};
  }
}

/// The words for the options that differ from their defaults, but for the files to write.
template <class Options>
std::vector<std::string> flags_of(Options options) {
  std::vector<std::vector<std::string>> defaults;
  Options unset;
  declare_options(
      unset, [&](const auto& value, const Option&) { defaults.push_back(flag_values(value)); });
  std::vector<std::string> words;
  auto usual = defaults.begin();
  declare_options(options, [&](const auto& value, const Option& option) {
    const std::vector<std::string> texts = flag_values(value);
    if (texts == *usual++ || option.is_output) return;
    for (const std::string& text : texts) {
      // A value that starts with a dash would be taken for a flag of its own.
      const bool is_joined = text.starts_with('-');
      words.push_back(fmt::format("--{}{}", option.name, is_joined ? "=" + text : ""));
      if (!option.value.empty() && !is_joined) words.push_back(text);
    }
  });
  return words;
}

}  // namespace onnxq
