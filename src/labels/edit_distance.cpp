#include "labels/edit_distance.h"

#include <algorithm>
#include <bit>
#include <functional>
#include <utility>

namespace onnxq {

Symbols characters_in(std::string_view text) {
  Symbols characters;
  int missing = 0;
  for (const unsigned char byte : text) {
    const int ones = std::countl_one(byte);
    if (ones == 1 && missing > 0) {
      characters.back() = characters.back() << 8 | byte;
      --missing;
    } else {
      characters.push_back(byte);
      missing = ones >= 2 && ones <= 4 ? ones - 1 : 0;
    }
  }
  return characters;
}

Symbols symbols_for(std::span<const std::string_view> texts) {
  Symbols symbols;
  for (const std::string_view text : texts) symbols.push_back(std::hash<std::string_view>()(text));
  return symbols;
}

/// Ukkonen's method (1985): for each number of edits, how far they reach along each diagonal of the
/// table. Long texts that differ little then take little time.
size_t edit_distance(const Symbols& a, const Symbols& b, size_t most) {
  const auto rows = std::ssize(a);
  const auto columns = std::ssize(b);
  const auto limit = static_cast<int64_t>(std::min({most, std::max(a.size(), b.size())}));
  constexpr int64_t kUnreached = -2;
  // A diagonal is a column minus a row, and what it holds is a row.
  std::vector<int64_t> reach(2 * limit + 3, kUnreached);
  int64_t* const on = reach.data() + limit + 1;
  on[0] = -1;
  for (int64_t edits = 0; edits < limit; ++edits) {
    const int64_t first = std::max<int64_t>(-edits, -rows);
    int64_t left = on[first - 1];
    for (int64_t diagonal = first; diagonal <= std::min<int64_t>(edits, columns); ++diagonal) {
      int64_t row = std::max({left, on[diagonal] + 1, on[diagonal + 1] + 1});
      row = std::min<int64_t>({row, rows, columns - diagonal});
      while (row < rows && row + diagonal < columns && a[row] == b[row + diagonal]) ++row;
      left = std::exchange(on[diagonal], row);
      if (row == rows && row + diagonal == columns) return edits;
    }
  }
  return limit;
}

}  // namespace onnxq
