// The fewest insertions, deletions and substitutions that turn one sequence into another.
#pragma once

#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

namespace onnxq {

using Symbols = std::vector<uint64_t>;

/// One for each UTF-8 character, and for each byte that belongs to none.
Symbols characters_in(std::string_view text);
/// One for each word or line.
Symbols symbols_for(std::span<const std::string_view> texts);

/// Counting stops at `most`.
size_t edit_distance(const Symbols& a, const Symbols& b, size_t most = SIZE_MAX);

}  // namespace onnxq
