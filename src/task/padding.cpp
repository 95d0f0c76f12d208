#include "task/padding.h"

#include <algorithm>
#include <array>
#include <ranges>

#include "core/tensor.h"
#include "core/text.h"

namespace onnxq {
namespace {

bool has_positions_of(const Tensor& mask, const Tensor& tensor) {
  return is_numeric(tensor.type) && tensor.rank() >= 2 && tensor.size() > 0 &&
         tensor.shape[0] == mask.shape[0] && tensor.shape[1] == mask.shape[1];
}

/// libc++ lacks std::views::chunk.
auto rows_of(const std::vector<bool>& flags, int64_t length) {
  return std::views::iota(int64_t{0}, std::ssize(flags) / length) |
         std::views::transform([&flags, length](int64_t row) {
           return std::views::counted(flags.begin() + row * length, length);
         });
}

/// Padding repeats one token, or one frame. So if the tensor is the same wherever the mask has one
/// value and varies at the other, the other marks the real positions.
std::optional<bool> real_value_by_content(const std::vector<bool>& flags, const Tensor& tensor) {
  const size_t width = tensor.bytes().size() / flags.size();
  const auto row = [&](size_t i) { return tensor.bytes().subspan(i * width, width); };
  std::array<std::vector<size_t>, 2> places;
  for (size_t i = 0; i < flags.size(); ++i) places[flags[i] ? 1 : 0].push_back(i);
  const auto is_filler = [&](const std::vector<size_t>& rows) {
    const auto is_like_first = [&](size_t i) { return std::ranges::equal(row(i), row(rows[0])); };
    if (rows.size() > 1) return std::ranges::all_of(rows, is_like_first);
    return std::ranges::all_of(row(rows[0]), [](std::byte b) { return b == std::byte{0}; });
  };
  const bool pads_with_zero = is_filler(places[0]);
  return pads_with_zero == is_filler(places[1]) ? std::nullopt : std::optional(pads_with_zero);
}

/// Whether the real positions are those where the mask is not zero. Names do not settle it: a
/// `padding_mask` is set at the padding in some libraries, and at the tokens in others.
bool real_value(const Sample& sample, const NamedTensor& mask, const std::vector<bool>& flags,
                const Tensor& output, bool follows_convention) {
  const Tensor values = convert(mask.tensor, DataType::float32);
  if (std::ranges::min(values.values<float>()) < 0) return false;  // It is added to scores.
  // No sequence is all padding.
  for (const auto row : rows_of(flags, mask.tensor.shape[1])) {
    if (std::ranges::adjacent_find(row, std::not_equal_to()) == row.end()) return row.front();
  }
  if (follows_convention) return true;
  for (const auto& [name, tensor] : sample) {
    if (name == mask.name || !has_positions_of(mask.tensor, tensor)) continue;
    if (const std::optional<bool> real = real_value_by_content(flags, tensor)) return *real;
  }
  // Failing all else, sequences are padded at their end.
  return real_value_by_content(flags, output).value_or(flags.front());
}

bool pads_only_ends(const std::vector<bool>& flags, int64_t length) {
  return std::ranges::all_of(rows_of(flags, length), [](const auto& row) {
    return std::ranges::is_sorted(row) || std::ranges::is_sorted(row, std::greater());
  });
}

}  // namespace

std::vector<bool> real_positions(const Sample& sample, const Tensor& output) {
  for (const NamedTensor& mask : sample) {
    const std::string name = lowercase(mask.name);
    if (!name.contains("mask") || mask.tensor.rank() != 2 || !is_numeric(mask.tensor.type) ||
        !has_positions_of(mask.tensor, output))
      continue;
    const Tensor values = convert(mask.tensor, DataType::float32);
    std::vector<bool> flags(std::from_range, values.values<float>());
    const bool follows_convention = name.contains("attention_mask") || name == "input_mask";
    if (!follows_convention && !pads_only_ends(flags, mask.tensor.shape[1])) continue;
    if (!real_value(sample, mask, flags, output, follows_convention)) flags.flip();
    return flags;
  }
  return {};
}

}  // namespace onnxq
