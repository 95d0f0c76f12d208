#pragma once

#include <string>
#include <string_view>

namespace onnxq {

/// `text` with control characters, direction overrides and invalid UTF-8 written as `\xNN`, so
/// that a name from a model cannot drive a terminal or forge a line.
std::string printable(std::string_view text);

}  // namespace onnxq
