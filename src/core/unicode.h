// Conversions between UTF-8 and code points.
#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace onnxq {

/// Each gives nothing if the text is not valid in its encoding.
std::optional<std::u32string> decode_utf8(std::string_view text);
std::optional<std::string> encode_utf8(std::u32string_view text);

/// Adds `units` to `text` as UTF-8, up to a character that is invalid or cut off. Returns how many
/// units it took.
size_t append_utf16(std::u16string_view units, std::string& text);

}  // namespace onnxq
