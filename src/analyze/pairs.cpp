#include "analyze/pairs.h"

#include "plan/operators.h"
#include "plan/qdq_nodes.h"

namespace onnxq {
namespace {

/// The node that a pair is there for: the quantized one that writes it (for a Relu after a Conv,
/// the Conv), or else the first that reads it.
const Node* owner_of(const Counterparts& models, const Node& q) {
  const Index& index = models.quantized_index;
  const auto is_dequantized = [&](const std::string& tensor) {
    return index.producer(tensor) && is_dequantize(*index.producer(tensor));
  };
  const Node* writer = index.producer(q.input(0));
  while (writer && writer->is_any({"Relu", "Clip", "BatchNormalization"}) &&
         !is_dequantized(writer->input(0))) {
    writer = index.producer(writer->input(0));
  }
  if (writer && std::ranges::any_of(writer->inputs, is_dequantized) &&
      models.original_has(models.layer_name(*writer)))
    return writer;
  for (const Node* reader : models.readers(q.output())) {
    if (models.original_has(models.layer_name(*reader))) return reader;
  }
  return writer;
}

bool only_moves_codes(const Counterparts& models, const Node& q) {
  const Node* node = models.quantized_index.producer(q.input(0));
  const Node* before = node ? models.quantized_index.producer(node->input(0)) : nullptr;
  if (!before || !is_dequantize(*before)) return false;
  const Behavior behavior = behavior_of(models.quantized, *node);
  const bool keeps_values =
      (behavior.role == Role::movement && !behavior.interpolates) || node->is("Relu");
  return keeps_values &&
         read_encoding(models.quantized, *before) == read_encoding(models.quantized, q);
}

bool touches(const Counterparts& models, const Pair& pair, const std::vector<std::string>& ops) {
  std::vector<const Node*> neighbours = models.readers(pair.quantize->output());
  neighbours.push_back(models.quantized_index.producer(pair.quantize->input(0)));
  // The float model still has the Relu that was folded.
  if (pair.origin) neighbours.push_back(models.original_index.producer(pair.origin->source));
  return std::ranges::any_of(
      neighbours, [&](const Node* node) { return node && std::ranges::contains(ops, node->op); });
}

Pair describe_pair(const Counterparts& models, const Node& q, const Node& dq) {
  Pair pair{&q, &dq, {}, models.origin(dq.output()), read_encoding(models.quantized, dq)};
  const std::optional<Encoding> written = read_encoding(models.quantized, q);
  const TensorOrigin* before = models.origin(q.input(0));
  const bool is_same_tensor = before && pair.origin && before->source == pair.origin->source;
  const bool rereads = models.made_by_onnxq && !is_same_tensor && written && pair.encoding &&
                       written != pair.encoding && !written->axis && !pair.encoding->axis;
  if (rereads) {
    pair.factor = pair.encoding->scale() / written->scale();
    pair.shift = static_cast<float>(written->zero_point() - pair.encoding->zero_point()) *
                 pair.encoding->scale();
  }
  TensorError& label = pair.label;
  label.name = pair.origin ? pair.origin->source : rereads ? dq.output() : q.input(0);
  const Node* layer = owner_of(models, q);
  label.layer = layer ? models.layer_name(*layer) : label.name;
  label.op = layer ? layer->op : "input";
  label.depth = models.depth(layer ? *layer : q);
  label.per_channel = pair.encoding && pair.encoding->axis;
  pair.repeats_rounding = only_moves_codes(models, q);
  if (pair.origin)
    pair.guaranteed = guaranteed_bounds(models.original, models.original_index, label.name);
  return pair;
}

}  // namespace

std::vector<Pair> find_pairs(const Counterparts& models, const std::vector<std::string>& op_types) {
  // Other tools do not cut a range on purpose, and their figures should be the usual ones.
  const NameMap<Bounds> harmless = models.made_by_onnxq
                                       ? harmless_bounds(models.original, models.original_index)
                                       : NameMap<Bounds>();
  std::vector<Pair> pairs;
  NameMap<std::vector<std::optional<Encoding>>> seen;
  NameSet rounded;
  for (const Node* dq : models.quantized_index.nodes()) {
    const Node* q = is_dequantize(*dq) ? models.quantized_index.producer(dq->input(0)) : nullptr;
    if (!q || !is_quantize(*q) || models.quantized.constant(q->input(0))) continue;
    Pair pair = describe_pair(models, *q, *dq);
    if (std::ranges::contains(seen[pair.label.name], pair.encoding)) continue;
    if (!op_types.empty() && !touches(models, pair, op_types)) continue;
    seen[pair.label.name].push_back(pair.encoding);
    if (pair.origin) pair.repeats_rounding |= !rounded.insert(q->output()).second;
    if (const Bounds* bounds = lookup(harmless, pair.label.name)) pair.harmless = *bounds;
    pairs.push_back(std::move(pair));
  }
  std::ranges::stable_sort(pairs, {},
                           [&](const Pair& pair) { return models.depth(*pair.quantize); });
  return pairs;
}

}  // namespace onnxq
