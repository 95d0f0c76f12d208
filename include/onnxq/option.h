// Each option is declared once, in a `declare_options` beside its struct. The command line's flags
// and Python's keywords derive from those declarations.
#pragma once

#include <array>
#include <string_view>
#include <utility>

namespace onnxq {

struct Option {
  std::string_view name;   ///< The flag without its dashes, such as "max-samples".
  std::string_view value;  ///< What help calls the value, such as "N". Empty for a switch.
  std::string_view help;
  char letter = 0;         ///< The short flag, if any.
  bool is_output = false;  ///< The value is a path to write. Any other path is read.
};

constexpr Option output_option(std::string_view name, std::string_view value, std::string_view help,
                               char letter = 0) {
  return {name, value, help, letter, true};
}

/// For code that binds options by their type, as in `kIsA<T, std::vector>`.
template <class T, template <class...> class Template>
constexpr bool kIsA = false;
template <class... Args, template <class...> class Template>
constexpr bool kIsA<Template<Args...>, Template> = true;

/// One spelling of an enumerated option. `choices(Enum{})` lists them all.
template <class Enum>
using Choice = std::pair<std::string_view, Enum>;

template <class Enum>
constexpr std::string_view choice_name(Enum value) {
  for (const auto& [name, choice] : choices(Enum{})) {
    if (choice == value) return name;
  }
  return {};
}

}  // namespace onnxq
