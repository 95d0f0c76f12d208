#include "analyze/weight_error.h"

#include <cmath>

#include "analyze/range_use.h"
#include "core/parallel.h"
#include "graph/layer.h"
#include "numerics/error.h"
#include "onnxq/error.h"
#include "plan/qdq_nodes.h"

namespace onnxq {
namespace {

ErrorSums errors_of(const Tensor& reference, const Tensor& values) {
  return sum_errors(reference.values<float>(), values.values<float>());
}

/// The layer's weight times the factors, one per output channel and one per input channel, that
/// bring it nearest to `values`, by alternating least squares.
Tensor fit_channel_factors(const Layer& layer, const Tensor& values) {
  constexpr int kRounds = 12;
  const std::span<const float> from = layer.weight.values<float>();
  const std::span<const float> to = values.values<float>();
  const size_t kernel_size = layer.kernel_size();
  std::vector<float> outs(layer.out_channels, 1);
  std::vector<float> ins(layer.in_channels, 1);
  for (int half = 0; half < 2 * kRounds; ++half) {
    const bool solves_outs = half % 2 == 0;
    std::vector<float>& unknown = solves_outs ? outs : ins;
    std::vector<double> products(unknown.size());
    std::vector<double> squares(unknown.size());
    for_each_kernel(layer, [&](size_t offset, size_t out, size_t in) {
      const size_t c = solves_outs ? out : in;
      // Each output channel has a step of its own, so its errors count relative to its size.
      const double known = solves_outs ? ins[in] : outs[out];
      const double emphasis = solves_outs || known == 0 ? 1 : 1 / (known * known);
      for (size_t i = offset; i < offset + kernel_size; ++i) {
        products[c] += emphasis * known * from[i] * to[i];
        squares[c] += emphasis * known * known * from[i] * from[i];
      }
    });
    double change = 0;
    for (size_t c = 0; c < unknown.size(); ++c) {
      if (!(squares[c] > 0) || products[c] == 0) continue;
      change = std::max(change, std::abs(unknown[c] * squares[c] / products[c] - 1));
      unknown[c] = static_cast<float>(products[c] / squares[c]);
    }
    if (half > 0 && change < 1e-4) break;
  }
  return scaled_weight(layer, outs, ins);
}

/// Whether `values` are `reference` rounded, and not changed in any other way.
bool is_within_a_step(const Tensor& reference, const RestoredConstant& restored) {
  const std::span<const float> exact = reference.values<float>();
  const float step = restored.encoding ? std::ranges::max(restored.encoding->scales) : 0;
  return std::ranges::equal(exact, restored.values.values<float>(), [&](float x, float y) {
    return std::abs(x - y) <= step + 1e-5F * std::abs(x);
  });
}

/// The SQNR once each output channel is scaled to the same power, as it was before a norm was
/// folded into it.
std::optional<double> sqnr_by_channel(Layer layer, const Tensor& reference, const Tensor& values) {
  if (layer.weight.shape != reference.shape) return std::nullopt;
  layer.weight = reference;
  const std::span<const float> exact = reference.values<float>();
  const size_t kernel_size = layer.kernel_size();
  std::vector<double> powers(layer.out_channels);
  for_each_kernel(layer, [&](size_t offset, size_t out, size_t /*in*/) {
    for (const double weight : exact.subspan(offset, kernel_size)) powers[out] += weight * weight;
  });
  // Training leaves some channels all but zero, and nothing is lost with those.
  const double dead = std::ranges::max(powers) * 1e-8;
  std::vector<float> factors;
  factors.reserve(powers.size());
  for (const double power : powers)
    factors.push_back(power > dead ? static_cast<float>(1 / std::sqrt(power)) : 0);
  const Tensor even = scaled_weight(layer, factors);
  layer.weight = values;
  return sqnr_db(errors_of(even, scaled_weight(layer, factors)));
}

/// The integer kernels for x86 without VNNI add two uint8 * int8 products in 16 bits.
bool may_saturate(const Counterparts& models, const Node& layer, const RestoredConstant& restored) {
  const Node* input = models.quantized_index.producer(layer.input(0));
  const Node* weight = models.quantized_index.producer(layer.input(1));
  const Shape& shape = restored.values.shape;
  const bool is_depthwise = layer.is("Conv") && shape.size() > 1 && shape[1] == 1 &&
                            layer.attribute<int64_t>("group", 1) == shape[0];
  return layer.is_any({"Conv", "Gemm", "MatMul"}) && !is_depthwise && input &&
         is_dequantize(*input) && weight && is_dequantize(*weight) && restored.codes &&
         restored.code_type == DataType::int8 &&
         std::ranges::any_of(restored.codes->values<int8_t>(),
                             [](int code) { return std::abs(code) > 64; });
}

class WeightMatcher {
 public:
  WeightMatcher(const Runtime& runtime, const Counterparts& models, const Model& prepared)
      : runtime_(runtime),
        models_(models),
        prepared_(prepared),
        prepared_nodes_(nodes_by_source(prepared)),
        // Where nothing more was folded or rescaled, a fit could only hide a wrong scale.
        may_fit_(!models.made_by_onnxq ||
                 std::ranges::any_of(models.quantized.origins, [](const auto& entry) {
                   return !entry.second.scale.empty();
                 })) {}

  std::variant<Unmatched, WeightMatch> match(const StoredConstant& constant) const {
    std::string stem = constant.stored;
    const bool has_suffix = stem.ends_with("_quantized");
    if (has_suffix) stem.resize(stem.rfind("_quantized"));
    const std::vector<const Node*> readers = models_.readers(constant.restored());
    if (readers.empty()) return Unmatched{stem, "nothing reads it"};
    const Node& reader = *readers.front();
    const auto slot = static_cast<size_t>(std::ranges::find(reader.inputs, constant.restored()) -
                                          reader.inputs.begin());
    RestoredConstant restored;
    try {
      restored = restore(runtime_, models_.quantized, constant);
    } catch (const Error& error) {
      return Unmatched{stem, std::string("its codes cannot be restored: ") + error.what()};
    }

    // Under its own name, a weight is the float model's, whatever its error.
    WeightMatch match{.constant = constant};
    const bool is_rewritten = models_.quantized.origins.contains(stem);
    const bool is_named =
        has_suffix && !is_rewritten && consider(models_.original, stem, restored, match);
    if (!is_named) search(reader, slot, user_name(models_.quantized, stem), restored, match);
    if (!match.error.sqnr_db) return Unmatched{stem, "the float model has no such constant"};
    const bool is_weight =
        (is_weighted(reader) || reader.is("Gather")) && slot == weight_slot(reader);
    if (!is_named && is_weight) fit(reader, restored, match);
    const bool may_be_corrected = !is_weight && (!is_named || models_.made_by_onnxq);
    if (may_be_corrected && !is_within_a_step(match.reference, restored))
      return Unmatched{match.error.name, kDiffersByDesign};

    for (const Node* node : readers) {
      const Node* layer = models_.float_node(*node);
      if (layer && (is_weighted(*node) || node->is("Gather")) &&
          node->input(weight_slot(*node)) == constant.restored())
        match.layers.push_back(layer);
    }
    TensorError& error = match.error;
    error.layer = models_.layer_name(reader);
    error.op = reader.op;
    error.type = type_name(restored.code_type);
    error.is_bias = restored.code_type == DataType::int32;
    error.depth = models_.depth(reader);
    error.may_saturate = is_weight && may_saturate(models_, reader, restored);
    const std::optional<int> axis = restored.encoding ? restored.encoding->axis : std::nullopt;
    error.per_channel = axis.has_value();
    const std::optional<Layer> layer = is_weight ? float_layer(reader) : std::nullopt;
    const bool shares_scales = !axis || (layer && layer->inputs_first && layer->groups > 1);
    if (layer && restored.encoding && shares_scales)
      error.channel_sqnr_db = sqnr_by_channel(*layer, match.reference, restored.values);
    error.use =
        summarize_range(tally_range(match.reference, axis.value_or(layer ? layer->out_axis : 0),
                                    restored.codes, restored.encoding),
                        restored.encoding);
    return match;
  }

 private:
  /// Takes `model`'s constant as the reference if it is the nearest so far.
  static bool consider(const Model& model, const std::string& name,
                       const RestoredConstant& restored, WeightMatch& match) {
    const Tensor* candidate = model.constant(name);
    const Shape& shape = restored.values.shape;
    if (!candidate || !is_floating(candidate->type) ||
        (candidate->shape != shape &&
         (shape.size() > 1 || candidate->size() != restored.values.size())))
      return false;
    if (!improve(convert(*candidate, DataType::float32), restored, 0, match)) return false;
    match.error.name = user_name(model, name);
    return true;
  }

  static bool improve(const Tensor& reference, const RestoredConstant& restored, double margin_db,
                      WeightMatch& match) {
    const ErrorSums sums = errors_of(reference, restored.values);
    if (match.error.sqnr_db && !(sqnr_db(sums) > *match.error.sqnr_db + margin_db)) return false;
    match.reference = reference;
    match.error.sqnr_db = sqnr_db(sums);
    match.error.cosine = cosine(sums);
    return true;
  }

  const Node* prepared_node(const Node& reader) const {
    const Node* twin = models_.float_node(reader);
    const Node* const* node = twin ? lookup(prepared_nodes_, twin->name) : nullptr;
    return node ? *node : nullptr;
  }

  std::optional<Layer> float_layer(const Node& reader) const {
    const Node* node = prepared_node(reader);
    return node ? as_layer(prepared_, *node) : std::nullopt;
  }

  /// The tool may or may not have folded what follows the layer, so both forms are tried.
  void search(const Node& reader, size_t slot, const std::string& name,
              const RestoredConstant& restored, WeightMatch& match) const {
    if (const Node* node = models_.float_node(reader))
      consider(models_.original, node->input(slot), restored, match);
    if (const Node* node = prepared_node(reader))
      consider(prepared_, node->input(slot), restored, match);
    if (!match.error.sqnr_db && !consider(models_.original, name, restored, match))
      consider(prepared_, name, restored, match);
  }

  void fit(const Node& reader, const RestoredConstant& restored, WeightMatch& match) const {
    // Even with nothing to find, a fit absorbs a little of the rounding error.
    constexpr double kRealGainDb = 3;
    const std::optional<Layer> layer = float_layer(reader);
    if (!layer || !(may_fit_ || reader.sources != prepared_node(reader)->sources) ||
        layer->weight.shape != restored.values.shape || is_within_a_step(match.reference, restored))
      return;
    match.error.fitted =
        improve(fit_channel_factors(*layer, restored.values), restored, kRealGainDb, match);
  }

  const Runtime& runtime_;
  const Counterparts& models_;
  const Model& prepared_;
  NameMap<const Node*> prepared_nodes_;
  bool may_fit_;
};

}  // namespace

NameMap<const Node*> nodes_by_source(const Model& model) {
  NameMap<const Node*> nodes;
  for_each_node(model.graph, [&](const Node& node) {
    for (const std::string& source : node.sources) {
      // Of the nodes that one was split into, the layer is the one that counts.
      if (!nodes.emplace(source, &node).second && is_weighted(node)) nodes[source] = &node;
    }
    nodes[node.name] = &node;
  });
  return nodes;
}

std::vector<WeightMatch> compare_weights(const Runtime& runtime, const Counterparts& models,
                                         const Model& prepared, std::vector<Unmatched>& unmatched) {
  const std::vector<StoredConstant> constants =
      find_stored_constants(models.quantized, models.quantized_index);
  const WeightMatcher matcher(runtime, models, prepared);
  std::vector<std::variant<Unmatched, WeightMatch>> results(constants.size());
  parallel_for(constants.size(), runtime.threads,
               [&](size_t i) { results[i] = matcher.match(constants[i]); });
  std::vector<WeightMatch> matches;
  for (auto& result : results) {
    if (auto* match = std::get_if<WeightMatch>(&result)) {
      matches.push_back(std::move(*match));
    } else {
      unmatched.push_back(std::get<Unmatched>(std::move(result)));
    }
  }
  return matches;
}

}  // namespace onnxq
