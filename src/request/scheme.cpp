#include "request/scheme.h"

#include <fmt/ranges.h>

#include <charconv>
#include <cmath>
#include <ranges>

#include "core/text.h"
#include "numerics/encoding.h"
#include "prepare/prepare.h"

namespace onnxq {
namespace {

void require_type(std::string_view what, DataType type, const std::vector<DataType>& allowed,
                  TargetName target) {
  if (std::ranges::contains(allowed, type)) return;
  fail_usage("{} is {}, which --target {} cannot run there; use {}", what, type_name(type),
             choice_name(target), fmt::join(std::views::transform(allowed, type_name), " or "));
}

/// Options that the form has no use for are dropped with a notice, so that old command lines work.
void drop_idle_options(const Job& job, const Scheme& scheme, SchemeOptions& options) {
  const std::string_view form = scheme.form == Form::dynamic    ? "--dynamic"
                                : scheme.form == Form::by_token ? "--per-token"
                                                                : "--weights-only";
  if (options.format == Format::qlinear && options.strip_inner_qdq) {
    job.note("--strip-inner-qdq is ignored with --format qlinear, which has no inner pairs");
    options.strip_inner_qdq = false;
  }
  if (scheme.is_calibrated()) return;
  if (options.format == Format::qlinear)
    job.note(fmt::format("{} gives the same model with --format qlinear as with qdq", form));
  options.format = Format::qdq;
  for (const auto& [flag, is_given] :
       {std::pair{"strip-inner-qdq", options.strip_inner_qdq},
        {"activation-type", options.activation_type.has_value()},
        {"activation-symmetry", options.activation_symmetry.has_value()},
        {"all-operators", options.all_operators},
        {"dedicated-pairs", options.dedicated_pairs},
        {"float-bias", options.float_bias},
        {"keep-clamps", options.keep_clamps},
        {"float-outputs", !options.float_outputs.empty()}}) {
    if (is_given) job.note(fmt::format("--{} has no effect with {}", flag, form));
  }
  options.activation_type.reset();
  options.strip_inner_qdq = false;
}

void check_against_target(const SchemeOptions& options, const Scheme& scheme) {
  const Target& target = scheme.target;
  const auto refuse_if = [&](bool is_wrong, std::string_view flag, std::string_view reason) {
    if (is_wrong)
      fail_usage("{} does not suit --target {}: {}; drop it, or choose another target", flag,
                 choice_name(target.name), reason);
  };
  // float8 weights bring float8 activations, so the flag that was given must be the one named.
  if (options.weight_type)
    require_type("--weight-type", scheme.weight_type, target.weight_types, target.name);
  require_type("--activation-type", scheme.activation_type, target.activation_types, target.name);
  require_type("--weight-type", scheme.weight_type, target.weight_types, target.name);
  const bool is_foreign = !target.has_integer_operators;
  refuse_if(scheme.is_calibrated() && (scheme.activation_type == DataType::float8) !=
                                          (scheme.weight_type == DataType::float8),
            "float8 beside another type", "both operands of a layer must have it");
  refuse_if(options.float_type == FloatType::float16 && target.coverage == Coverage::everything,
            "--float-type float16", "it leaves nothing in float");
  refuse_if(
      is_foreign && options.format == Format::qlinear, "--format qlinear",
      target.form == Form::integer ? "it takes only Q/DQ pairs" : "it has no QLinear operators");
  refuse_if(!has_form(target, Form::dynamic) && options.dynamic, "--dynamic",
            "it has no dynamic operators");
  refuse_if(!has_form(target, Form::by_token) && options.per_token, "--per-token",
            "its kernel is ONNX Runtime's own");
  refuse_if(!target.folds_constants && options.fold_at_load, "--fold-at-load",
            "it reads stored weights only through DequantizeLinear");
  refuse_if(!target.has_contrib_pairs && options.contrib_ops, "--contrib-ops",
            "they are ONNX Runtime's own");
  const bool asymmetric_weights = options.weight_symmetry == Symmetry::asymmetric;
  refuse_if(target.symmetric_only &&
                (asymmetric_weights || options.activation_symmetry == Symmetry::asymmetric),
            "an asymmetric range", "its zero points are all 0");
  const bool is_calibrated = scheme.is_calibrated();
  const bool signed_weights = full_range(scheme.weight_type).lowest < 0;
  if (target.coverage == Coverage::everything) {
    refuse_if(!is_calibrated, "quantizing only the weights", "it needs every activation's range");
    refuse_if(options.strip_inner_qdq, "--strip-inner-qdq", "it needs a pair on every tensor");
    refuse_if(!options.float_outputs.empty(), "--float-outputs", "it needs a pair on every tensor");
    refuse_if(asymmetric_weights && signed_weights, "--weight-symmetry asymmetric",
              "its signed weights are symmetric");
  }
  refuse_if(is_foreign && is_calibrated && bit_width(scheme.weight_type) == 4, "--weight-type int4",
            "it takes 4 bits only with --weights-only");
  if (is_foreign || !is_calibrated) return;
  refuse_if(asymmetric_weights && scheme.per_channel, "--weight-symmetry asymmetric",
            "its Conv needs one zero point for all channels, so that takes --per-tensor");
  refuse_if(scheme.activation_type == DataType::int8 && scheme.weight_type == DataType::uint8,
            "--weight-type uint8", "it has no kernel for those with int8 activations");
}

void check_form(const SchemeOptions& options, const Scheme& scheme) {
  const int weight_bits = bit_width(scheme.weight_type);
  if (options.reduce_range && options.full_range)
    fail_usage("--reduce-range and --full-range contradict each other; drop one");
  if (options.min_range && !(*options.min_range >= 0 && *options.min_range < 1e30))
    fail_usage("--min-range is {}; it must be a finite number, 0 or more", *options.min_range);
  if (options.fold_at_load && (!scheme.is_weights_only() || weight_bits == 4))
    fail_usage("--fold-at-load is for --weights-only with 8 or 16 bits; drop it");
  if (options.dequantize_weights && (!scheme.is_weights_only() || options.fold_at_load))
    fail_usage("--dequantize-weights is for --weights-only without --fold-at-load; drop it");
  if (options.weight_pairs &&
      (options.fold_at_load || is_dynamic(scheme.form) || scheme.block_size != 0))
    fail_usage("--weight-pairs needs DequantizeLinear, which this form does not use; drop it");
  if (options.block_size && scheme.block_size == 0)
    fail_usage(
        "--block-size is for 4-bit blocks, as with --weights-only --weight-type int4; drop it");
  if (scheme.block_size != 0 &&
      !std::ranges::contains(scheme.target.block_sizes, scheme.block_size)) {
    std::vector<int> sizes = scheme.target.block_sizes;
    std::ranges::sort(sizes);
    fail_usage("--block-size is {}; --target {} takes {}", scheme.block_size,
               choice_name(options.target), fmt::join(sizes, ", "));
  }
  const bool is_qlinear = options.format == Format::qlinear;
  bool has_only_bytes = weight_bits == 8 && bit_width(scheme.activation_type) == 8;
  for (const TensorOverride& tensor : std::views::values(scheme.overrides))
    has_only_bytes &= !tensor.type || bit_width(*tensor.type) == 8;
  if ((is_qlinear || options.dynamic || options.per_token) && !has_only_bytes) {
    fail_usage("{} has only 8-bit operators; for 4 or 16 bits use --format qdq or --weights-only",
               is_qlinear        ? "--format qlinear"
               : options.dynamic ? "--dynamic"
                                 : "--per-token");
  }
  for (const auto& [flag, is_given] : {std::pair{"float-bias", options.float_bias},
                                       {"weight-pairs", options.weight_pairs},
                                       {"dedicated-pairs", options.dedicated_pairs}}) {
    if (is_qlinear && is_given) fail_usage("--{} is for --format qdq; drop it", flag);
  }
}

/// The user's nodes by name, and by operator.
struct Directory {
  NameSet names;
  NameMap<std::vector<std::string>> by_operator;
};

NameSet nodes_of(const Job& job, const Directory& nodes, std::string_view flag,
                 const std::vector<std::string>& ops) {
  NameSet found;
  for (const std::string& op : ops) {
    if (const auto* names = lookup(nodes.by_operator, op))
      found.insert(names->begin(), names->end());
  }
  // A list of operators often serves many models, so only one that matches nothing is a slip.
  if (!ops.empty() && found.empty())
    job.warn(fmt::format("--{} {} matches no node; write operators as ONNX does, like Conv", flag,
                         quote_list(ops)));
  return found;
}

NameSet named_nodes(const Job& job, const Directory& nodes, std::string_view flag,
                    const std::vector<std::string>& names) {
  for (const std::string& name : names) {
    if (!nodes.names.contains(name))
      job.warn(fmt::format("--{} {} matches no node; it must be a whole name", flag, quote(name)));
  }
  return {names.begin(), names.end()};
}

}  // namespace

Scheme resolve_scheme(const Job& job, const SchemeOptions& given, const Overrides& overrides,
                      Form form) {
  SchemeOptions options = given;
  Scheme scheme = default_scheme(options.target, options.all_operators);
  const Target& target = scheme.target;
  scheme.form = form;
  if (scheme.is_calibrated() && target.format == Format::qlinear) options.format = Format::qlinear;
  drop_idle_options(job, scheme, options);
  if (!scheme.is_calibrated()) scheme.coverage = Coverage::regions;
  scheme.layout = {options.format,       target.fuses_between_pairs, options.dedicated_pairs,
                   options.weight_pairs, options.contrib_ops,        target.folds_constants};
  // Either operand in float8 asks for both.
  if (options.weight_type == DataType::float8 || options.activation_type == DataType::float8) {
    scheme.weight_type = DataType::float8;
    if (scheme.is_calibrated()) scheme.activation_type = DataType::float8;
  }
  scheme.activation_type = options.activation_type.value_or(scheme.activation_type);
  scheme.weight_type = options.weight_type.value_or(scheme.weight_type);
  scheme.symmetric_activations |= options.activation_symmetry == Symmetry::symmetric;
  if (options.weight_symmetry)
    scheme.symmetric_weights = options.weight_symmetry == Symmetry::symmetric;
  scheme.per_channel = !options.per_tensor;
  if (form == Form::blocks4 && !target.block_sizes.empty())
    scheme.block_size = options.block_size.value_or(target.block_sizes.front());
  scheme.reduce_range = options.reduce_range;
  scheme.avoids_saturation &= !options.full_range;
  scheme.least_range = std::max(scheme.least_range,
                                static_cast<float>(std::fmin(options.min_range.value_or(0), 1e30)));
  scheme.overrides = {overrides.tensors.begin(), overrides.tensors.end()};
  scheme.float_bias |= options.float_bias;
  scheme.keep_clamps = options.keep_clamps;
  scheme.strip_inner_pairs = options.strip_inner_qdq;
  scheme.fold_at_load =
      target.folds_constants && !options.dequantize_weights && !options.weight_pairs;
  scheme.dequantizes_weights = options.dequantize_weights;
  check_against_target(options, scheme);
  check_form(options, scheme);
  std::vector<DataType> types = target.weight_types;
  for (const DataType type : target.activation_types) {
    if (!std::ranges::contains(types, type)) types.push_back(type);
  }
  for (const auto& [name, tensor] : overrides.tensors) {
    if (tensor.type)
      require_type("the override of " + quote(name), *tensor.type, types, target.name);
  }
  return scheme;
}

void select_nodes(const Job& job, const SchemeOptions& options, const Model& original,
                  Scheme& scheme) {
  Directory nodes;
  for_each_node(original.graph, [&](const Node& node) {
    nodes.names.insert(user_name(node));
    nodes.by_operator[node.op].push_back(user_name(node));
  });
  Selection& selection = scheme.selection;
  for (const std::string& pattern : options.keep_fp32) {
    if (pattern.empty()) continue;  // It would match everything.
    selection.keep_fp32.push_back(pattern);
    if (std::ranges::none_of(nodes.names, [&](const auto& name) { return name.contains(pattern); }))
      job.warn(fmt::format(
          "--keep-fp32 {} matches no node; it must be part of a node's name, in the same case",
          quote(pattern)));
  }
  selection.excluded = named_nodes(job, nodes, "exclude-nodes", options.exclude_nodes);
  if (!options.nodes.empty()) selection.chosen = named_nodes(job, nodes, "nodes", options.nodes);
  if (!options.op_types.empty()) {
    NameSet typed = nodes_of(job, nodes, "op-types", options.op_types);
    if (selection.chosen)
      std::erase_if(typed, [&](const auto& name) { return !selection.chosen->contains(name); });
    selection.chosen = std::move(typed);
  }
  scheme.float_outputs = nodes_of(job, nodes, "float-outputs", options.float_outputs);
  for (const std::string& entry : options.channel_axis) {
    const size_t equals = std::min(entry.find('='), entry.size());
    const char* end = entry.data() + entry.size();
    int axis = 0;
    const auto parsed = std::from_chars(std::min(entry.data() + equals + 1, end), end, axis);
    if (parsed.ec != std::errc{} || parsed.ptr != end)
      fail_usage("--channel-axis has {}; write OP=AXIS, such as MatMul=1", quote(entry));
    for (const std::string& name : nodes_of(job, nodes, "channel-axis", {entry.substr(0, equals)}))
      scheme.channel_axes[name] = axis;
  }
}

Model with_needed_rewrites(const Scheme& scheme, Model prepared) {
  if (scheme.coverage == Coverage::everything) prepared = prepare_for_every_operator(prepared);
  return apply_rewrites(std::move(prepared), scheme.target.needed_rewrites);
}

Integers integers_for(const Target& target, const Runtime& runtime) {
  if (!runtime.provider.empty()) return Integers::native;
  if (target.stand_in) return *target.stand_in;
#ifdef __x86_64__
  if (!target.rewrites_signed_activations) return Integers::signed_kernels;
  const bool has_vnni = __builtin_cpu_supports("avx512vnni") || __builtin_cpu_supports("avxvnni");
  if (!target.saturates && !has_vnni) return Integers::unsaturated;
#endif
  return Integers::native;
}

}  // namespace onnxq
