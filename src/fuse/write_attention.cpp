// The inputs of the com.microsoft operators are as in ONNX Runtime's docs/ContribOperators.md.
#include "data/sequence_inputs.h"
#include "fuse/node_writer.h"
#include "fuse/passes.h"
#include "graph/schema.h"
#include "runtime/sample_loop.h"

namespace onnxq {
namespace {

/// The cosines and sines for some positions, and for each token its row among them.
struct RotaryTables {
  std::string cosines;
  std::string sines;
  std::string rows;
};

class AttentionWriter : public NodeWriter {
 public:
  AttentionWriter(Model& model, const Model& source, const FusionOptions& options)
      : NodeWriter(model), index_(source.graph), inputs_(input_specs(source)), options_(options) {}

  /// What all layers share: the sequence's lengths, and the mask as a term of the scores.
  void write_lengths(const std::string& cache) {
    const std::string& mask = find_role(inputs_, InputRole::mask)->name;
    if (options_.shares_buffer) {
      const std::string counts = add("ReduceSum", {cast(mask, DataType::int32), integers({1})},
                                     {{"keepdims", int64_t{0}}});
      last_keys_ = add("Sub", {counts, constant(make_scalar(int32_t{1}))});
      total_ = cast(add("Squeeze", {size_of(mask, 1)}), DataType::int32);
      return;
    }
    const std::string& sequence = find_sequence(inputs_)->name;
    const std::string length = size_of(sequence, 1);
    past_ = add("Squeeze", {size_of(cache, 2)});
    end_ = add("Add", {past_, add("Squeeze", {length})});
    total_ = cast(end_, DataType::int32);
    batch_ = size_of(sequence, 0);
    // By itself the kernel knows padding only on the right, so it is told of none.
    last_keys_ = add("Expand", {add("Sub", {total_, constant(make_scalar(int32_t{1}))}), batch_});
    const float silencing = options_.is_for_float16 ? kHalfMask : -1e30F;
    const std::string terms =
        add("Where", {cast(mask, DataType::boolean), constant(make_scalar(0.0F)),
                      constant(make_scalar(silencing))});
    bias_ = add("Expand",
                {add("Unsqueeze", {terms, integers({1, 2})}), joined({length, integers({1})})});
  }

  void write(const AttentionSite& site) {
    const std::optional<Rotary>& rotary = site.rotary;
    const bool turns_inside = rotary && options_.shares_buffer;
    const auto operand = [&](const RotaryOperand& given, int64_t heads) {
      const std::string flat = by_token(rotary ? given.plain : given.turned);
      return rotary && !turns_inside ? turned(flat, site, heads) : flat;
    };
    Node node = make_node(model_, "GroupQueryAttention",
                          {operand(site.query, site.heads), operand(site.key, site.key_heads),
                           by_token(site.values->input(1)), site.keys->input(0),
                           site.values->input(0), last_keys_, total_},
                          model_.tensor_names.fresh(site.core->output(), "_attended"), site.core);
    node.outputs.insert(node.outputs.end(), {site.keys->output(), site.values->output()});
    node.attributes = {
        {"num_heads", site.heads}, {"kv_num_heads", site.key_heads}, {"scale", site.scale}};
    if (site.softcap != 0) node.attributes["softcap"] = site.softcap;
    if (site.window) node.attributes["local_window_size"] = *site.window;
    if (turns_inside) {
      const RotaryTables& tables = tables_for(*rotary);
      node.inputs.insert(node.inputs.end(), {tables.cosines, tables.sines});
      node.attributes["do_rotary"] = int64_t{1};
      node.attributes["rotary_interleaved"] = int64_t{rotary->is_interleaved};
    }
    if (!bias_.empty()) node.inputs.insert(node.inputs.end(), {"", "", "", bias_});
    for (const std::string& cache : {site.keys->output(), site.values->output()})
      model_.types[cache] = {DataType::float32, Shape{-1, site.key_heads, -1, site.head_size}};
    const std::string result = add_contrib(std::move(node), site.heads * site.head_size);
    nodes.push_back(make_node(model_, "Reshape",
                              {result, integers({0, 0, site.heads, site.head_size})},
                              site.merge->output(), site.merge));
  }

 private:
  std::string count(const std::string& first, const std::string& end) {
    return add("Range", {first, end, constant(make_scalar(int64_t{1}))});
  }

  /// From [batch, heads, tokens, size] to [batch, tokens, heads * size].
  std::string by_token(const std::string& name) {
    const Shape swap{0, 2, 1, 3};
    const Node* source = index_.producer(name);
    const bool undoes =
        source && source->is("Transpose") && source->attribute("perm", Shape()) == swap;
    return add("Reshape", {undoes ? source->input(0) : add("Transpose", {name}, {{"perm", swap}}),
                           integers({0, 0, -1})});
  }

  /// With a shared buffer, for the whole context: the runtime computes them once, as it loads.
  /// Otherwise for the run's own tokens, so that no position is out of bounds.
  const RotaryTables& tables_for(const Rotary& rotary) {
    RotaryTables& tables = tables_[rotary];
    if (!tables.cosines.empty()) return tables;
    const std::string zero = constant(make_scalar(int64_t{0}));
    std::string positions;
    if (options_.shares_buffer) {
      positions = count(zero, constant(make_scalar(context_length(model_).value())));
    } else {
      positions = rotary.reads_positions ? find_role(inputs_, InputRole::positions)->name
                                         : count(past_, end_);
      const std::string rows =
          add("Reshape", {count(zero, add("Size", {positions})), add("Shape", {positions})});
      tables.rows = add("Expand", {rows, joined({batch_, integers({1})})});
    }
    const std::string column =
        add("Reshape", {cast(positions, DataType::float32), integers({-1, 1})});
    const std::string angles = add("Mul", {column, constant(make_vector(rotary.frequencies))});
    const auto table = [&](const char* op) {
      const std::string values = add(op, {angles});
      return rotary.amplitude == 1 ? values
                                   : add("Mul", {values, constant(make_scalar(rotary.amplitude))});
    };
    tables.cosines = table("Cos");
    tables.sines = table("Sin");
    return tables;
  }

  std::string turned(const std::string& name, const AttentionSite& site, int64_t heads) {
    const RotaryTables& tables = tables_for(*site.rotary);
    Node node =
        make_node(model_, "RotaryEmbedding", {name, tables.rows, tables.cosines, tables.sines},
                  model_.tensor_names.fresh(name, "_turned"), site.core);
    node.attributes = {{"num_heads", heads},
                       {"rotary_embedding_dim", 2 * std::ssize(site.rotary->frequencies)},
                       {"interleaved", int64_t{site.rotary->is_interleaved}}};
    return add_contrib(std::move(node), heads * site.head_size);
  }

  Index index_;
  InputSpecs inputs_;
  const FusionOptions& options_;
  std::map<Rotary, RotaryTables> tables_;
  std::string last_keys_;  // For each sequence, the position of its last key.
  std::string total_;
  // Only without a shared buffer:
  std::string past_;
  std::string end_;
  std::string batch_;
  std::string bias_;
};

}  // namespace

Model write_attention(const Model& model, std::span<const AttentionSite> sites,
                      const FusionOptions& options) {
  Model result = model;
  AttentionWriter writer(result, model, options);
  writer.write_lengths(find_role(input_specs(model), InputRole::cache)->name);
  std::map<const Node*, const AttentionSite*> merges;
  std::unordered_set<const Node*> replaced;
  NameSet extended;
  for (const AttentionSite& site : sites) {
    merges[site.merge] = &site;
    if (!replaced.insert(site.keys).second || !replaced.insert(site.values).second)
      fail("several layers read one cache");
    extended.insert({site.keys->output(), site.values->output()});
  }
  // What goes on from a cache, such as a Cast to the output's type, must now follow its layer.
  std::vector<Node> after;
  for (const Node& node : model.graph.nodes) {
    if (const AttentionSite* const* site = lookup(merges, &node)) {
      writer.write(**site);
    } else if (!replaced.contains(&node)) {
      const bool ends = node.is_any({"Cast", "Identity"}) && extended.contains(node.input(0));
      (ends ? after : writer.nodes).push_back(node);
    }
  }
  result.graph.nodes = std::move(writer.nodes);
  result.graph.nodes.append_range(after);
  remove_dead_code(result);
  for (const Node& node : result.graph.nodes) {
    const auto is_extended = [&](const std::string& name) { return extended.contains(name); };
    if (!node.is_any({"Cast", "Identity"}) && std::ranges::any_of(node.inputs, is_extended))
      fail("{} reads a cache too", describe(node));
  }
  infer_types(result);
  return result;
}

}  // namespace onnxq
