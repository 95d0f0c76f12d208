// The headings of `--help`.
#pragma once

#include "commands.h"

namespace onnxq::cli {

/// The heading of each of the command's flags. It is empty for those that come first.
std::vector<std::string_view> help_groups(const Command& command);

}  // namespace onnxq::cli
