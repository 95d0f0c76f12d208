#include "capture/output_difference.h"

#include <span>

#include "labels/edit_distance.h"

namespace onnxq {
namespace {

using Lines = std::span<const std::string_view>;

std::vector<std::string_view> lines_in(std::string_view text) {
  std::vector<std::string_view> lines;
  while (!text.empty()) {
    lines.push_back(text.substr(0, text.find('\n')));
    text.remove_prefix(std::min(lines.back().size() + 1, text.size()));
  }
  return lines;
}

/// How many lines of each come before the nearest place at which they agree again.
std::pair<size_t, size_t> lines_until_agreement(Lines before, Lines after) {
  constexpr size_t kFarthest = 200;
  for (size_t both = 1; both <= kFarthest; ++both) {
    // Most changes replace lines, so the even split is tried first.
    for (size_t step = 0; step <= both; ++step) {
      const size_t first = (both / 2 + step) % (both + 1);
      const size_t second = both - first;
      if (first > before.size() || second > after.size()) continue;
      const bool is_over = first == before.size() && second == after.size();
      if (is_over ||
          (first < before.size() && second < after.size() && before[first] == after[second]))
        return {first, second};
    }
  }
  return {before.size(), after.size()};
}

std::vector<ChangedLines> first_changes(Lines before, Lines after) {
  constexpr size_t kMostChanges = 10;
  constexpr size_t kMostLines = 5;
  const auto shown = [&](Lines lines, size_t count) {
    lines = lines.first(std::min(count, kMostLines));
    return std::vector<std::string>(lines.begin(), lines.end());
  };
  std::vector<ChangedLines> changes;
  for (size_t line = 1; changes.size() < kMostChanges && !(before.empty() && after.empty());) {
    std::pair<size_t, size_t> counts{1, 1};
    if (before.empty() || after.empty() || before[0] != after[0]) {
      counts = lines_until_agreement(before, after);
      changes.push_back({line, shown(before, counts.first), shown(after, counts.second)});
    }
    line += counts.first;
    before = before.subspan(counts.first);
    after = after.subspan(counts.second);
  }
  return changes;
}

}  // namespace

OutputDifference compare_texts(std::string_view before, std::string_view after) {
  // The time goes with the square of the distance, and this many take about a second.
  constexpr size_t kMostEdits = 20'000;
  const Symbols characters = characters_in(before);
  const std::vector<std::string_view> old_lines = lines_in(before);
  const std::vector<std::string_view> new_lines = lines_in(after);
  OutputDifference difference{
      .characters = characters.size(),
      .changed_characters = edit_distance(characters, characters_in(after), kMostEdits),
      .lines = old_lines.size(),
      .changed_lines = edit_distance(symbols_for(old_lines), symbols_for(new_lines), kMostEdits),
      .first_changes = first_changes(old_lines, new_lines)};
  difference.is_lower_bound = difference.changed_characters == kMostEdits;
  return difference;
}

}  // namespace onnxq
