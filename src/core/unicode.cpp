#include "core/unicode.h"

#include <boost/nowide/utf/utf.hpp>
#include <iterator>

namespace onnxq {
namespace {

/// Returns how many units of `from` were valid.
template <class From, class To>
size_t append_recoded(std::basic_string_view<From> from, std::basic_string<To>& to) {
  namespace utf = boost::nowide::utf;
  for (auto next = from.begin(); next != from.end();) {
    const auto start = next;
    const utf::code_point code = utf::utf_traits<From>::decode(next, from.end());
    if (code == utf::illegal || code == utf::incomplete) return start - from.begin();
    utf::utf_traits<To>::encode(code, std::back_inserter(to));
  }
  return from.size();
}

}  // namespace

std::optional<std::u32string> decode_utf8(std::string_view text) {
  std::u32string codes;
  if (append_recoded(text, codes) != text.size()) return std::nullopt;
  return codes;
}

std::optional<std::string> encode_utf8(std::u32string_view text) {
  std::string bytes;
  if (append_recoded(text, bytes) != text.size()) return std::nullopt;
  return bytes;
}

size_t append_utf16(std::u16string_view units, std::string& text) {
  return append_recoded(units, text);
}

}  // namespace onnxq
