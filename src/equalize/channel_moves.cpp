#include "equalize/channel_moves.h"

#include <ranges>

namespace onnxq {
namespace {

using Moves = std::vector<ChannelMove>;

Shape known_shape(const Model& model, const std::string& name) {
  return model.type_of(name).shape.value_or(Shape());
}

std::vector<size_t> counted(int64_t first, int64_t end, int64_t step = 1) {
  std::vector<size_t> numbers;
  for (int64_t i = first; i < end; i += step) numbers.push_back(i);
  return numbers;
}

Moves split_moves(const Model& model, const Node& node, int64_t axis, int64_t rank,
                  int64_t channels) {
  const bool cuts_channels = (node.attribute<int64_t>("axis", 0) + rank) % rank == axis;
  Moves moves;
  int64_t first = 0;
  for (const std::string& name : node.outputs) {
    const Shape shape = known_shape(model, name);
    if (std::ssize(shape) != rank || (cuts_channels && shape[axis] < 1)) return {};
    moves.push_back(
        {name, cuts_channels ? counted(first, first + shape[axis]) : counted(0, channels)});
    if (cuts_channels) first += shape[axis];
  }
  return !cuts_channels || first == channels ? moves : Moves();
}

Moves slice_moves(const Model& model, const Node& node, int64_t axis, int64_t rank,
                  int64_t channels) {
  const auto numbers = [&](size_t slot) -> std::vector<int64_t> {
    const Tensor* constant = model.constant(node.input(slot));
    if (!constant) return {};
    const Tensor wide = convert(*constant, DataType::int64);
    return {std::from_range, wide.values<int64_t>()};
  };
  const std::vector<int64_t> axes = numbers(3);
  const auto found =
      std::ranges::find(axes, axis, [&](int64_t listed) { return (listed + rank) % rank; });
  if (axes.empty()) return {};
  if (found == axes.end()) return {{node.output(), counted(0, channels)}};
  const auto starts = numbers(1);
  const auto ends = numbers(2);
  const auto steps = node.input(4).empty() ? std::vector<int64_t>(axes.size(), 1) : numbers(4);
  const auto i = found - axes.begin();
  if (starts.size() != axes.size() || ends.size() != axes.size() || steps.size() != axes.size() ||
      steps[i] < 1)
    return {};
  const auto clamped = [&](int64_t at) {
    return std::clamp<int64_t>(at < 0 ? at + channels : at, 0, channels);
  };
  std::vector<size_t> sources =
      counted(clamped(starts[i]), clamped(ends[i]), std::min(steps[i], channels));
  if (sources.empty()) return {};
  return {{node.output(), std::move(sources)}};
}

/// Whether `grouped` is `image` with its channels spread over axes 1 and 2.
bool groups_channels(const Shape& image, const Shape& grouped, int64_t channels) {
  if (image.size() < 3 || grouped.size() < 4 || image[1] != channels || grouped[1] < 1 ||
      grouped[1] * grouped[2] != channels)
    return false;
  const std::optional<size_t> area = checked_size(Shape(image.begin() + 2, image.end()));
  return (image[0] > 0 && image[0] == grouped[0]) ||
         (area && area == checked_size(Shape(grouped.begin() + 3, grouped.end())));
}

/// ShuffleNet's: Reshape to groups, swap the two axes of channels, and Reshape back.
Moves shuffle_moves(const Model& model, const Index& index, const Node& node, int64_t channels) {
  const Node* swap = index.sole_consumer(node.output());
  const Node* back = swap && swap->is("Transpose") ? index.sole_consumer(swap->output()) : nullptr;
  if (!back || !back->is("Reshape")) return {};
  const Shape grouped = known_shape(model, node.output());
  if (!groups_channels(known_shape(model, node.input(0)), grouped, channels) ||
      !groups_channels(known_shape(model, back->output()), known_shape(model, swap->output()),
                       channels))
    return {};
  std::vector<int64_t> swapped(std::from_range, std::views::iota(int64_t{0}, std::ssize(grouped)));
  std::swap(swapped[1], swapped[2]);
  if (swap->attribute("perm", std::vector<int64_t>()) != swapped) return {};
  ChannelMove move{back->output(), {}, {node.output(), swap->output()}};
  for (int64_t member = 0; member < grouped[2]; ++member)
    move.sources.append_range(counted(member, channels, grouped[2]));
  return {std::move(move)};
}

}  // namespace

std::vector<ChannelMove> channel_moves(const Model& model, const Index& index, const Node& node,
                                       int axis, size_t channels) {
  const int rank = model.rank_of(node.input(0)).value_or(0);
  if (rank < 2) return {};
  const int position = axis < 0 ? rank - 1 : axis;
  const auto count = static_cast<int64_t>(channels);
  if (node.is("Split")) return split_moves(model, node, position, rank, count);
  if (node.is("Slice")) return slice_moves(model, node, position, rank, count);
  return node.is("Reshape") && axis == 1 ? shuffle_moves(model, index, node, count) : Moves();
}

}  // namespace onnxq
