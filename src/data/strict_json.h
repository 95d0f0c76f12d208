// Reading onnxq's own JSON files, which people edit by hand, so that no slip goes unnoticed.
#pragma once

#include <fmt/ranges.h>

#include <nlohmann/json.hpp>
#include <ranges>

#include "onnxq/option.h"

namespace onnxq {

/// Comments are allowed. A key that appears twice is not, since JSON would let the last one win.
nlohmann::json parse_strictly(std::string_view text);

[[noreturn]] void refuse_value(std::string_view key, const nlohmann::json& value,
                               std::string_view wanted);

/// Refuses anything but an object with no other keys.
void require_keys(const nlohmann::json& object, std::initializer_list<std::string_view> known);

template <class Enum>
Enum read_choice(std::string_view key, const nlohmann::json& value) {
  const auto all = choices(Enum{});
  for (const auto& [name, choice] : all) {
    if (value.is_string() && value.get_ref<const std::string&>() == name) return choice;
  }
  refuse_value(key, value, fmt::format("one of {}", fmt::join(std::views::keys(all), ", ")));
}

}  // namespace onnxq
