#include "help_groups.h"

#include <algorithm>

namespace onnxq::cli {
namespace {

struct Group {
  std::string_view command;  ///< Empty for every command.
  std::string_view first_flag;
  std::string_view heading;
};

/// A group runs from its first flag to the next group's, in the order of `declare_options`. So a
/// new option joins the group of the one declared before it.
constexpr auto kGroups = std::to_array<Group>({
    {"quantize", "stats", "CALIBRATION"},
    {"quantize", "task", "ACCURACY AND SPEED BUDGETS"},
    {"quantize", "format", "FORM OF THE MODEL"},
    {"quantize", "activation-type", "TYPES AND SCALES"},
    {"quantize", "keep-fp32", "WHICH NODES ARE QUANTIZED"},
    {"quantize", "float-outputs", "WHERE Q/DQ PAIRS GO"},
    {"quantize", "external-data", "FILES AND REPORTS"},
    {"capture", "max-samples", "WHAT IS KEPT"},
    {"", "max-samples", "READING SAMPLES"},
    {"", "preprocess", "IMAGES"},
    {"", "tokenizer", "TEXT AND AUDIO"},
    {"", "threads", "RUNNING MODELS"},
});

/// Most people need only these, so they are taken out of their groups and come first.
constexpr auto kMainQuantizeFlags = std::to_array<std::string_view>(
    {"output", "calibration", "eval", "effort", "min-score", "target", "weights-only", "dynamic"});

}  // namespace

std::vector<std::string_view> help_groups(const Command& command) {
  std::vector<std::string_view> headings;
  std::string_view current;
  for (const Flag& flag : command.flags) {
    const std::string_view name = flag.option.name;
    for (const Group& group : kGroups) {
      if (group.first_flag == name && (group.command.empty() || group.command == command.name)) {
        current = group.heading;
        break;
      }
    }
    const bool is_main =
        command.name == "quantize" && std::ranges::contains(kMainQuantizeFlags, name);
    headings.push_back(is_main ? "" : current);
  }
  return headings;
}

}  // namespace onnxq::cli
