// Each option is declared once, in a `declare_options` beside its struct. The command line's flags
// and help derive from those declarations.
#pragma once

#include <array>
#include <string_view>
#include <utility>

namespace onnxq {

struct Option {
  std::string_view name;   ///< The flag without its dashes, such as "max-samples".
  std::string_view value;  ///< What help calls the value, such as "N". Empty for a switch.
  std::string_view help;
  char letter = 0;  ///< The short flag, if any.
};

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
