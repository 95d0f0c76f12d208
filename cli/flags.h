// Turns the library's option declarations into flags, with no word of the parser that reads them.
#pragma once

#include <absl/strings/charconv.h>
#include <fmt/format.h>

#include <charconv>
#include <filesystem>
#include <functional>
#include <optional>
#include <ranges>
#include <string>
#include <vector>

#include "onnxq/error.h"
#include "onnxq/method.h"
#include "onnxq/option.h"
#include "onnxq/samples.h"
#include "onnxq/text.h"

namespace onnxq::cli {

struct Flag {
  Option option;
  std::function<void(const std::string&)> set;  ///< Called for each occurrence.
  std::string choices;
  std::string default_text;
  bool repeats = false;
  bool positional = false;
  bool required = false;
  bool takes_path = false;
};

template <class T>
std::string list_choices() {
  std::string text;
  if constexpr (kIsA<T, std::optional>) {
    text = list_choices<typename T::value_type>();
  } else if constexpr (std::is_enum_v<T>) {
    for (const auto& choice : choices(T{}))
      text += fmt::format("{}{}", text.empty() ? "" : "|", choice.first);
  }
  return text;
}

/// Apple's standard library lacks std::from_chars for floating point.
template <class T>
auto parse_number(const char* first, const char* last, T& value) {
  if constexpr (std::is_floating_point_v<T>) {
    return absl::from_chars(first, last, value);
  } else {
    return std::from_chars(first, last, value);
  }
}

template <class T>
void parse_value(const std::string& text, const Option& option, T& value) {
  const auto refuse = [&](std::string_view wanted) {
    throw UsageError(
        fmt::format("--{} is `{}`; it must be {}", option.name, printable(text), wanted));
  };
  if constexpr (std::is_same_v<T, bool>) {
    value = true;
  } else if constexpr (std::is_enum_v<T>) {
    const auto all = choices(T{});
    const auto found = std::ranges::find(all, text, &Choice<T>::first);
    if (found == all.end()) refuse("one of " + list_choices<T>());
    value = found->second;
  } else if constexpr (std::is_arithmetic_v<T>) {
    const auto [end, error] = parse_number(text.data(), text.data() + text.size(), value);
    if (error != std::errc{} || end != text.data() + text.size()) {
      refuse(std::is_floating_point_v<T> ? "a number"
             : std::is_signed_v<T>       ? "a whole number"
                                         : "a whole number, 0 or more");
    }
  } else if constexpr (kIsA<T, std::optional>) {
    parse_value(text, option, value.emplace());
  } else if constexpr (std::is_same_v<T, std::vector<std::filesystem::path>>) {
    value.emplace_back(text);  // A path may hold commas.
  } else if constexpr (kIsA<T, std::vector>) {
    for (const auto part : std::views::split(text, ',')) {
      std::string item(part.begin(), part.end());
      item.erase(0, item.find_first_not_of(' '));
      item.erase(item.find_last_not_of(' ') + 1);
      if (!item.empty()) parse_value(item, option, value.emplace_back());
    }
  } else {
    if (text.empty()) refuse("a name that is not empty");
    if constexpr (std::is_same_v<T, SampleInput>) {
      value = std::filesystem::path(text);
    } else {
      value = text;
    }
  }
}

/// A flag that sets `value`, which must outlive it.
template <class T>
Flag make_flag(T& value, const Option& option) {
  Flag flag{
      .option = option,
      .set = [&value, option](const std::string& text) { parse_value(text, option, value); },
      .choices = list_choices<T>(),
      .repeats = kIsA<T, std::vector>,
      .takes_path = std::is_same_v<T, std::filesystem::path> || std::is_same_v<T, SampleInput>};
  if constexpr (std::is_enum_v<T>) {
    flag.default_text = choice_name(value);
  } else if constexpr ((std::is_arithmetic_v<T> && !std::is_same_v<T, bool>) ||
                       std::is_same_v<T, std::string>) {
    flag.default_text = fmt::to_string(value);
  }
  return flag;
}

inline Flag required(Flag flag) {
  flag.required = true;
  return flag;
}

inline Flag positional(Flag flag) {
  flag.positional = flag.required = true;
  return flag;
}

/// `flags`, then one for each declared member of `options`.
template <class Options>
std::vector<Flag> with_options(std::vector<Flag> flags, Options& options) {
  declare_options(options, [&](auto& value, const Option& option) {
    flags.push_back(make_flag(value, option));
  });
  // The library infers this too, but cannot tell the default percentile from one that was typed.
  if constexpr (requires { options.percentile; }) {
    Flag& flag =
        *std::ranges::find(flags, "percentile", [](const Flag& f) { return f.option.name; });
    flag.set = [&options, set = flag.set](const std::string& text) {
      set(text);
      options.method = options.method.value_or(Method::percentile);
    };
  }
  return flags;
}

}  // namespace onnxq::cli
