#include "labels/names.h"

#include <absl/strings/numbers.h>
#include <absl/strings/str_replace.h>
#include <yaml-cpp/yaml.h>

#include <cmath>
#include <ranges>

#include "core/containers.h"
#include "data/reader.h"
#include "data/settings.h"
#include "data/text_file.h"
#include "labels/label.h"
#include "task/infer.h"

namespace onnxq {
namespace fs = std::filesystem;
namespace {

using Strings = std::vector<std::string>;

/// From numbers to names. Nothing if the numbers are too sparse to be a model's.
Strings by_number(const std::map<int64_t, std::string>& names) {
  if (names.empty() || names.begin()->first < 0 || names.rbegin()->first > 10'000'000) return {};
  Strings all(names.rbegin()->first + 1);
  for (const auto& [number, name] : names) all[number] = name;
  return all;
}

/// A list, or a map from numbers. Python's way of printing either is YAML too, and so is JSON.
Strings strings_of(const YAML::Node& node) {
  if (!node) return {};
  if (node.IsMap()) return by_number(node.as<std::map<int64_t, std::string>>());
  Strings all;
  // Paddle's alphabets have a bare `~`, which YAML takes for null.
  for (const YAML::Node& entry : node)
    all.push_back(entry.IsNull() ? "~" : entry.as<std::string>());
  return all;
}

/// What `read` gives, or nothing: settings that merely have a usual name say nothing.
Strings if_readable(const auto& read) {
  try {
    return read();
  } catch (const std::exception&) {
    return {};
  }
}

Strings lines_of_file(const fs::path& file) {
  Strings lines;
  for (const TextLine& line : read_lines(file)) lines.push_back(line.text);
  if (lines.empty()) fail("{} is empty; write one name on each line", quote_path(file));
  return lines;
}

/// RapidOCR's, one to a line.
Strings characters_in_metadata(const Model& model) {
  const std::string* text = lookup(model.metadata, "character");
  Strings lines;
  if (!text) return lines;
  for (const auto line : std::views::split(*text, '\n'))
    lines.emplace_back(line.begin(), line.end());
  if (text->ends_with('\n')) lines.pop_back();
  return lines;
}

/// The list under one of `keys` in the settings, or in PaddleOCR's `PostProcess` there.
Names from_settings(const Model& model, const QuantizeOptions& options,
                    std::initializer_list<const char*> keys) {
  for (const fs::path& file : task_files(model.file, options.samples.images)) {
    const Strings names = if_readable([&] {
      const YAML::Node root = YAML::Load(read_text(file));
      const YAML::Node steps = root["PostProcess"] ? root["PostProcess"] : root;
      for (const YAML::Node& section : {steps, steps["Topk"] ? steps["Topk"] : root}) {
        for (const char* key : keys) {
          if (section[key]) return strings_of(section[key]);
        }
      }
      return Strings();
    });
    if (!names.empty()) return {names, quote_path(file.filename())};
  }
  return {};
}

Names from_vocabulary(const Model& model) {
  const fs::path file = find_beside(model.file, "vocab.json");
  return {if_readable([&] {
            std::map<int64_t, std::string> tokens;
            const nlohmann::json vocabulary = nlohmann::json::parse(read_text(file));
            for (const auto& entry : vocabulary.items()) tokens[entry.value()] = entry.key();
            return by_number(tokens);
          }),
          "`vocab.json`"};
}

std::string comparable(std::string_view name) {
  return absl::StrReplaceAll(lowercase(trimmed(name)), {{"_", " "}});
}

/// The numbers of the classes that `name` could be: the same, else but for case and underscores,
/// else as the first of several synonyms, as ImageNet lists them.
std::vector<int64_t> classes_named(const std::string& name, const Strings& names) {
  const std::string plain = comparable(name);
  const std::array<std::function<bool(const std::string&)>, 3> tests{
      [&](const std::string& other) { return other == name; },
      [&](const std::string& other) { return comparable(other) == plain; },
      [&](const std::string& other) { return comparable(other).starts_with(plain + ","); }};
  std::vector<int64_t> found;
  for (size_t test = 0; test < tests.size() && found.empty(); ++test) {
    for (size_t i = 0; i < names.size(); ++i) {
      if (tests[test](names[i])) found.push_back(static_cast<int64_t>(i));
    }
  }
  return found;
}

/// pandas writes a whole number as `1.0` in a column that has a gap.
std::optional<int64_t> class_number(const std::string& text, size_t classes) {
  double number = 0;
  if (!absl::SimpleAtod(text, &number) || number != std::round(number) || number < 0 ||
      number >= static_cast<double>(classes))
    return std::nullopt;
  return static_cast<int64_t>(number);
}

}  // namespace

Names find_class_names(const Model& model, const QuantizeOptions& options) {
  if (!options.label_names.empty())
    return {lines_of_file(options.label_names), quote_path(options.label_names)};
  const std::string* listed = lookup(model.metadata, "names");
  const Strings names = listed ? if_readable([&] { return strings_of(YAML::Load(*listed)); })
                               : characters_in_metadata(model);
  if (!names.empty()) return {names, "the model's metadata"};
  return from_settings(model, options, {"id2label", "label_names", "label_list"});
}

Strings find_alphabet(const Model& model, const QuantizeOptions& options, size_t classes,
                      int64_t blank) {
  Names names = options.label_names.empty()
                    ? Names{characters_in_metadata(model), "the model's metadata"}
                    : Names{lines_of_file(options.label_names), quote_path(options.label_names)};
  if (names.all.empty()) names = from_settings(model, options, {"character_dict"});
  const bool is_vocabulary = names.all.empty();
  if (is_vocabulary) names = from_vocabulary(model);
  Strings& all = names.all;
  if (all.empty()) {
    fail_usage(
        "nothing names the model's {} characters; give --label-names its dictionary, such "
        "as PaddleOCR's `ppocr_keys_v1.txt`",
        classes);
  }
  // A tokenizer may add marks after its vocabulary.
  if (is_vocabulary && all.size() < classes) all.resize(classes);
  const size_t listed = all.size();
  // PaddleOCR's dictionaries leave out the blank, and the space that may come last.
  if (all.size() + 2 == classes) all.emplace_back(" ");
  if (all.size() + 1 == classes && std::cmp_less(blank, classes)) all.emplace(all.begin() + blank);
  if (all.size() != classes) {
    fail("{} lists {}, but the model has {} classes; give --label-names the model's own dictionary",
         names.source, count_of(listed, "character"), classes);
  }
  if (listed != classes) return all;
  for (std::string& token : all) {
    const bool is_mark = token.size() > 2 && ((token.starts_with('<') && token.ends_with('>')) ||
                                              (token.starts_with('[') && token.ends_with(']')));
    token = is_mark ? "" : token == "|" ? " " : absl::StrReplaceAll(token, {{"▁", " "}});
  }
  return all;
}

std::vector<int64_t> number_classes(const std::vector<NamedClass>& labelled, const Names& names,
                                    size_t classes, const Monitor& monitor) {
  if (classes == 0) classes = names.all.empty() ? labelled.size() : names.all.size();
  if (names.all.size() > classes) {
    fail("{} has {} names, but the model has {} classes; give --label-names the model's own",
         names.source, names.all.size(), classes);
  }
  std::vector<int64_t> named;
  std::vector<int64_t> numbered;
  const NamedClass* unnamed = nullptr;
  const NamedClass* unnumbered = nullptr;
  for (const NamedClass& label : labelled) {
    const std::vector<int64_t> found = classes_named(label.name, names.all);
    if (found.size() > 1) {
      fail("{}: {} is the name of {} classes in {}; label by number, or give --label-names",
           label.place, quote(label.name), found.size(), names.source);
    }
    named.append_range(found);
    if (found.empty() && !unnamed) unnamed = &label;
    const std::optional<int64_t> number = class_number(label.name, classes);
    if (number) numbered.push_back(*number);
    if (!number && !unnumbered) unnumbered = &label;
  }
  if (!unnamed) {
    note(monitor, "matching the labels to the classes by their names in " + names.source);
    return named;
  }
  if (!unnumbered) {
    note(monitor, "taking the labels for the numbers of the model's classes, from 0");
    return numbered;
  }
  if (named.empty() && labelled.size() == classes) {
    note(monitor, fmt::format("taking the {} classes of the labels for the model's, in order from "
                              "{}; --label-names gives another order",
                              classes, quote(labelled[0].name)));
    return {std::from_range, std::views::iota(int64_t{0}, std::ssize(labelled))};
  }
  const NamedClass& odd = named.size() >= numbered.size() ? *unnamed : *unnumbered;
  fail(
      "{}: the class {} is {} a number from 0 to {}; mend it, or give --label-names the model's "
      "classes in their order",
      odd.place, quote(odd.name),
      names.all.empty() ? "not" : fmt::format("neither a name in {} nor", names.source),
      classes - 1);
}

}  // namespace onnxq
