#include <Eigen/Core>

#include "core/derived.h"
#include "fuse/passes.h"
#include "graph/edit.h"
#include "graph/projection.h"

namespace onnxq {
namespace {

/// The tensor of which the three inputs are all the columns, in order, if a Split or Slices cut it.
std::optional<std::string> packed_source(const Model& model, const Index& index,
                                         const Node& attention) {
  const auto width_of = [&](const std::string& name) {
    const Shape shape = model.type_of(name).shape.value_or(Shape());
    return shape.size() == 3 ? shape.back() : -1;
  };
  const Node* first = index.producer(attention.input(0));
  int64_t offset = 0;
  for (size_t slot = 0; slot < 3; ++slot) {
    const std::string& name = attention.input(slot);
    const Node* cut = index.producer(name);
    if (!cut || cut->input(0) != first->input(0) || width_of(name) < 0) return std::nullopt;
    const Tensor* start = model.constant(cut->input(1));
    const bool is_next = cut->is("Split")
                             ? cut->output(slot) == name
                             : cut->is("Slice") && start && start->size() == 1 &&
                                   convert(*start, DataType::int64).values<int64_t>()[0] == offset;
    if (!is_next) return std::nullopt;
    offset += width_of(name);
  }
  return offset == width_of(first->input(0)) ? std::optional(first->input(0)) : std::nullopt;
}

Tensor side_by_side(std::span<const Projection> parts) {
  const auto rows = static_cast<int64_t>(parts[0].layer.in_channels);
  int64_t columns = 0;
  for (const Projection& part : parts) columns += part.layer.weight.shape[1];
  const TensorBuffer buffer = allocate_tensor(DataType::float32, {rows, columns});
  Eigen::Map<Eigen::MatrixXf> all(buffer.values<float>().data(), columns, rows);
  int64_t offset = 0;
  for (const Projection& part : parts) {
    const Tensor weight = computed(part.layer.weight);
    all.middleRows(offset, weight.shape[1]) =
        Eigen::Map<const Eigen::MatrixXf>(weight.values<float>().data(), weight.shape[1], rows);
    offset += weight.shape[1];
  }
  return buffer.tensor;
}

std::optional<std::string> append_packed(Model& model, const Index& index, const Node& attention,
                                         const NodeTest& is_kept, std::vector<Node>& nodes) {
  std::vector<Projection> parts;
  std::vector<float> bias;
  for (size_t slot = 0; slot < 3; ++slot) {
    const std::optional<Projection> part = projection_of(model, index, attention.input(slot));
    if (!part || !index.sole_consumer(attention.input(slot)) ||
        (is_kept && is_kept(*part->product)) ||
        (slot > 0 && part->product->input(0) != parts[0].product->input(0)))
      return std::nullopt;
    parts.push_back(*part);
    bias.append_range(bias_values(part->layer));
  }
  const Node& first = *parts[0].product;
  const std::string weight =
      add_constant(model, user_name(model, first.input(1)), "_packed", side_by_side(parts));
  std::string packed = append_node(model, nodes, "MatMul", {first.input(0), weight},
                                   first.output() + "_packed", &first);
  for (const Projection& part : std::span(parts).subspan(1))
    add_sources(nodes.back(), *part.product);
  if (std::ranges::none_of(parts, &Projection::sum)) return packed;
  const Node product = nodes.back();
  return append_node(model, nodes, "Add",
                     {packed, add_constant(model, weight, "_bias", make_vector(std::move(bias)))},
                     packed + "_biased", &product);
}

}  // namespace

void pack_projections(Model& model, const NodeTest& is_kept) {
  const Graph before = model.graph;
  const Index index(before);
  expand_nodes(model, [&](Node node, std::vector<Node>& nodes) {
    if (node.op == "GroupQueryAttention") {
      std::optional<std::string> packed = packed_source(model, index, node);
      if (!packed) packed = append_packed(model, index, node, is_kept, nodes);
      if (packed) std::ranges::copy(std::array<std::string, 3>{*packed}, node.inputs.begin());
    }
    nodes.push_back(std::move(node));
  });
  remove_dead_code(model);
}

}  // namespace onnxq
