// The releases are those whose CPU builds first loaded and ran a model of one such node, of all
// from 1.16 to 1.28.
#include "analyze/oldest_runtime.h"

#include <algorithm>
#include <array>

#include "core/text.h"
#include "graph/index.h"

namespace onnxq {
namespace {

struct Release {
  int minor = 0;  ///< Of version 1.
  int opset = 0;
  int64_t ir_version = 0;
};

/// The newest opset and IR version of each release that added to them.
constexpr auto kReleases = std::to_array<Release>({{16, 19, 9},
                                                   {17, 20, 9},
                                                   {18, 21, 10},
                                                   {21, 22, 10},
                                                   {23, 23, 11},
                                                   {24, 25, 13},
                                                   {25, 26, 13}});

struct Demand {
  int minor = 0;
  std::string reason;
};

Demand demand_of_blocks(const Node& node) {
  const auto bits = node.attribute<int64_t>("bits", 4);
  const bool has_level = node.attributes.contains("accuracy_level");
  if (bits == 8) {
    const bool in_integers = node.attribute<int64_t>("accuracy_level", 0) == 4;
    return {in_integers ? 22 : 23, "MatMulNBits of 8 bits"};
  }
  if (bits != 4) return {24, fmt::format("MatMulNBits of {} bits", bits)};
  if (!node.input(5).empty()) return {19, "MatMulNBits with a bias"};
  return {has_level ? 17 : 16, "MatMulNBits"};
}

Demand demand_of(const Model& model, const Node& node, TargetName target) {
  if (node.domain != "com.microsoft") return {};
  // The CUDA provider of 1.28 still refuses it.
  if (target == TargetName::cuda && node.op == "GroupQueryAttention" && !node.input(10).empty())
    return {29, "GroupQueryAttention with a mask on CUDA"};
  const auto has_constant = [&](size_t slot, std::initializer_list<DataType> types) {
    const Tensor* constant = model.constant(node.input(slot));
    return constant && std::ranges::contains(types, constant->type);
  };
  if (node.op == "MatMulNBits") return demand_of_blocks(node);
  if (node.op == "GroupQueryAttention") return {node.input(10).empty() ? 18 : 23, node.op};
  if (node.op == "GatherBlockQuantized") {
    const bool has_bytes = has_constant(0, {DataType::uint8});
    if (node.attributes.contains("bits") || (has_bytes && !node.input(3).empty()))
      return {23, node.op};
    return {has_bytes ? 22 : 20, node.op};
  }
  if (!is_one_of(node.op, {"QuantizeLinear", "DequantizeLinear"})) return {};
  using enum DataType;
  if (has_constant(0, {int4, uint4}) || has_constant(2, {int4, uint4})) return {19, "4-bit codes"};
  return has_constant(2, {int16, uint16}) ? Demand{17, "16-bit codes"} : Demand{};
}

}  // namespace

RuntimeNeed oldest_runtime(const Model& model, const std::string& running, TargetName target) {
  const auto by_opset = std::ranges::lower_bound(kReleases, model.opset(), {}, &Release::opset);
  const auto by_ir =
      std::ranges::lower_bound(kReleases, model.ir_version, {}, &Release::ir_version);
  const std::string format = by_opset >= by_ir ? fmt::format("opset {}", model.opset())
                                               : fmt::format("IR version {}", model.ir_version);
  if (std::max(by_opset, by_ir) == kReleases.end()) return {running, format};
  // No older release was tried with its blocks.
  const Index index(model.graph);
  if (std::ranges::contains(index.nodes(), "QMoE", &Node::op)) return {running, "QMoE"};
  Demand most{std::max(by_opset, by_ir)->minor, format};
  for_each_node(model.graph, [&](const Node& node) {
    if (Demand demand = demand_of(model, node, target); demand.minor > most.minor)
      most = std::move(demand);
  });
  return {fmt::format("1.{}", most.minor), most.minor == kReleases[0].minor ? "" : most.reason};
}

}  // namespace onnxq
