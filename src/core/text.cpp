#include "core/text.h"

#include <algorithm>
#include <bit>
#include <cctype>
#include <vector>

#include "core/unicode.h"

namespace onnxq {
namespace {

/// The length of the UTF-8 sequence that starts `text`, or 0 if it is invalid or not printable.
size_t printable_length(std::string_view text) {
  const auto lead = static_cast<unsigned char>(text[0]);
  const size_t length = std::max(std::countl_one(lead), 1);
  const std::optional<std::u32string> codes = decode_utf8(text.substr(0, length));
  if (!codes || codes->size() != 1) return 0;
  const char32_t code = codes->front();
  const bool controls = code < 0x20 || (code >= 0x7F && code < 0xA0);
  const bool reorders = (code >= 0x2028 && code <= 0x202E) || (code >= 0x2066 && code <= 0x2069);
  return controls || reorders ? 0 : length;
}

}  // namespace

std::string printable(std::string_view text) {
  std::string result;
  while (!text.empty()) {
    const size_t length = printable_length(text);
    if (length == 0) result += fmt::format("\\x{:02x}", static_cast<unsigned char>(text[0]));
    result += text.substr(0, length);
    text.remove_prefix(std::max<size_t>(length, 1));
  }
  return result;
}

std::string quote(std::string_view name) { return "`" + printable(name) + "`"; }

std::string quote_path(const std::filesystem::path& path) { return quote(path.string()); }

std::string quote_list(const std::vector<std::string>& names, size_t most) {
  std::string result;
  for (size_t i = 0; i < std::min(names.size(), most); ++i) {
    result += (i == 0 ? "" : ", ") + quote(names[i]);
  }
  if (names.size() > most) result += fmt::format(" and {} more", names.size() - most);
  return names.empty() ? "none" : result;
}

std::string shell_word(std::string_view text) {
  const auto is_plain = [](unsigned char c) {
    return std::isalnum(c) != 0 || std::string_view("_-./,:=+@").contains(static_cast<char>(c));
  };
  if (!text.empty() && std::ranges::all_of(text, is_plain)) return std::string(text);
  std::string result = "'";
  for (const char c : printable(text)) result += c == '\'' ? "'\\''" : std::string(1, c);
  return result + "'";
}

std::string count_of(size_t count, std::string_view noun) {
  return fmt::format("{} {}{}", count, noun, count == 1 ? "" : "s");
}

std::string format_milliseconds(double milliseconds) {
  return milliseconds < 100 ? fmt::format("{:.3g} ms", milliseconds)
                            : fmt::format("{:.0f} ms", milliseconds);
}

std::string format_bytes(uint64_t bytes) {
  if (bytes < 1000) return fmt::format("{} B", bytes);
  constexpr std::array kUnits{"kB", "MB", "GB", "TB"};
  double value = static_cast<double>(bytes) / 1000;
  size_t unit = 0;
  for (; value >= 1000 && unit + 1 < kUnits.size(); ++unit) value /= 1000;
  return fmt::format("{:.1f} {}", value, kUnits[unit]);
}

std::string lowercase(std::string_view text) {
  std::string result(text);
  for (char& c : result) c = static_cast<char>(std::tolower(static_cast<unsigned char>(c)));
  return result;
}

}  // namespace onnxq
