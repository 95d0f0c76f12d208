// Turns the library's option declarations into keyword arguments.
#pragma once

#include <fmt/format.h>
#include <nanobind/nanobind.h>
#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/string.h>

#include <algorithm>

#include "onnxq/error.h"
#include "samples.h"

namespace onnxq::python {
namespace nb = nanobind;

inline std::string keyword_of(const Option& option) {
  std::string name(option.name);
  std::ranges::replace(name, '-', '_');
  return name;
}

/// As Python spells it.
template <class T>
std::string annotation() {
  if constexpr (kIsA<T, std::optional>) {
    return annotation<typename T::value_type>();
  } else if constexpr (kIsA<T, std::vector>) {
    return fmt::format("Sequence[{0}] | {0}", annotation<typename T::value_type>());
  } else if constexpr (std::is_enum_v<T>) {
    std::string names;
    for (const auto& choice : choices(T{}))
      names += fmt::format("{}\"{}\"", names.empty() ? "" : ", ", choice.first);
    return "Literal[" + names + "]";
  } else if constexpr (std::is_arithmetic_v<T>) {
    return std::is_same_v<T, bool> ? "bool" : std::is_integral_v<T> ? "int" : "float";
  } else {
    return std::is_same_v<T, SampleInput>   ? "Samples"
           : std::is_same_v<T, std::string> ? "str"
                                            : "StrPath";
  }
}

/// Returns false if `given` is not a `T`.
template <class T>
bool assign(nb::handle given, T& value) {
  if constexpr (kIsA<T, std::optional>) {
    return assign(given, value.emplace());
  } else if constexpr (kIsA<T, std::vector>) {
    if (nb::isinstance<nb::str>(given) && std::is_same_v<T, std::vector<std::string>>)
      return assign(given.attr("split")(","), value);
    if (nb::isinstance<nb::str>(given) || !nb::hasattr(given, "__iter__"))
      return assign(given, value.emplace_back());
    for (const nb::handle item : given) {
      if (!assign(item, value.emplace_back())) return false;
    }
    return true;
  } else if constexpr (std::is_enum_v<T>) {
    std::string name;
    const auto all = choices(T{});
    const auto found =
        assign(given, name) ? std::ranges::find(all, name, &Choice<T>::first) : all.end();
    if (found != all.end()) value = found->second;
    return found != all.end();
  } else if constexpr (std::is_same_v<T, SampleInput>) {
    if (!nb::isinstance<nb::list>(given))
      return assign(given, value.template emplace<std::filesystem::path>());
    value = wrap_samples(nb::borrow<nb::list>(given));
    return true;
  } else if constexpr (std::is_same_v<T, std::string>) {
    // A size or a scale is text only so that it can be "480x640" or "1/255".
    const bool is_number = nb::isinstance<nb::int_>(given) || nb::isinstance<nb::float_>(given);
    return is_number ? nb::try_cast(nb::str(given), value) : nb::try_cast(given, value);
  } else {
    return nb::try_cast(given, value);
  }
}

/// None leaves an option at its default.
template <class Options>
Options from_keywords(const nb::dict& keywords) {
  Options options;
  const auto left = nb::cast<nb::dict>(keywords.attr("copy")());
  declare_options(options, [&]<class T>(T& value, const Option& option) {
    const std::string name = keyword_of(option);
    const nb::object given = left.attr("pop")(name, nb::none());
    if (!given.is_none() && !assign(given, value)) {
      throw UsageError(fmt::format("{} is {:.60}; it must be {}", name, nb::repr(given).c_str(),
                                   annotation<T>()));
    }
  });
  if (left.empty()) return options;
  throw nb::type_error(fmt::format("unexpected keyword argument {}; the options are those of the "
                                   "command line, with underscores",
                                   nb::repr(left.keys()[0]).c_str())
                           .c_str());
}

/// The name, type and help of each.
template <class Options>
nb::list describe_keywords() {
  Options options;
  nb::list rows;
  declare_options(options, [&]<class T>(T& /*value*/, const Option& option) {
    rows.append(nb::make_tuple(keyword_of(option), annotation<T>(), std::string(option.help)));
  });
  return rows;
}

}  // namespace onnxq::python
