#include "request/constraints.h"

#include <cmath>

#include "choose/workload.h"
#include "core/flags_of.h"
#include "core/text.h"
#include "emit/emit.h"
#include "emit/finish.h"
#include "graph/io.h"
#include "replay/decisions.h"
#include "request/method_options.h"
#include "request/scheme.h"
#include "target/cost_file.h"

namespace onnxq {
namespace {

/// Whether an option says how activations are calibrated or spelled, and so that some are.
bool needs_calibration(const QuantizeOptions& options, const Overrides& overrides) {
  const SchemeOptions& scheme = options.scheme;
  return options.prefer != Preference::automatic || options.method ||
         options.percentile != kDefaultPercentile || !options.stats.empty() ||
         !overrides.tensors.empty() || scheme.format == Format::qlinear || scheme.activation_type ||
         scheme.activation_symmetry || scheme.all_operators || !scheme.float_outputs.empty() ||
         scheme.float_bias || scheme.keep_clamps || scheme.dedicated_pairs || scheme.weight_pairs ||
         scheme.strip_inner_qdq || scheme.contrib_ops || scheme.weight_type == DataType::float8;
}

/// Whether no option but `--float-type` says anything about the form.
bool only_converts(const QuantizeOptions& options, const Overrides& overrides) {
  SchemeOptions rest = options.scheme;
  // These say what to leave alone, or on what the model runs.
  rest.keep_fp32.clear();
  rest.exclude_nodes.clear();
  rest.input_shape.clear();
  rest.overrides.clear();
  rest.float_type.reset();
  rest.no_fusion = false;
  if (target_named(rest.target).prefers_float16) rest.target = SchemeOptions().target;
  return options.scheme.float_type == FloatType::float16 && flags_of(rest).empty() &&
         !options.tune && !needs_calibration(options, overrides);
}

/// Whether the target's runtime has a kernel for the form that keeps to the options on weights.
bool allows(const Job& job, const SchemeOptions& options, Form form) {
  const Target& target = target_named(options.target);
  const auto kernel = std::ranges::find(target.kernels, form, &Kernels::form);
  if (kernel == target.kernels.end() || !job.runtime.is_at_least(kernel->since)) return false;
  const int bits = bit_width(row_of(form).weights);
  if (bits == 8 && bit_width(options.weight_type.value_or(DataType::int8)) != 8) return false;
  if (form == Form::by_token) return !options.weight_pairs;
  if (!has_blocks(form)) return true;
  return !options.per_tensor &&
         (bits < 8 || (options.weight_type != DataType::uint8 && options.channel_axis.empty() &&
                       options.weight_symmetry != Symmetry::asymmetric && !options.fold_at_load &&
                       !options.dequantize_weights && !options.weight_pairs));
}

bool is_mostly_convs(const Model& model) {
  double balance = 0;
  for_each_node(model.graph, [&](const Node& node) {
    for (const std::string& name : node.inputs) {
      const Tensor* weight = model.constant(name);
      if (weight && weight->rank() > 1)
        balance += (node.op.starts_with("Conv") ? 1 : -1) * static_cast<double>(weight->size());
    }
  });
  return balance > 0;
}

struct UsualForm {
  Form form;
  std::string reason;
};

/// The form that layers get where nothing is measured: the one that the options name, or else the
/// one that suits most models of the kind.
UsualForm usual_form(const Job& job, const QuantizeOptions& options, const Overrides& overrides,
                     const Model& model, Effort effort, Evidence evidence) {
  const SchemeOptions& scheme = options.scheme;
  const Target& target = target_named(scheme.target);
  if (scheme.weights_only && scheme.dynamic)
    fail_usage("--weights-only and --dynamic are two forms of model; drop one");
  if (scheme.per_token && (scheme.weights_only || scheme.dynamic))
    fail_usage("--per-token and {} are two forms of model; drop one",
               scheme.dynamic ? "--dynamic" : "--weights-only");
  if (overrides.replay && overrides.replay->form)
    return {*overrides.replay->form, "the run that saved the overrides chose it"};
  if (scheme.dynamic) return {Form::dynamic};
  if (scheme.per_token) return {Form::by_token};
  if (only_converts(options, overrides)) {
    job.note(fmt::format(
        "--float-type float16 on its own only converts the model; add --weights-only{} to quantize "
        "it too",
        target.form == Form::integer ? " or --prefer integers" : ""));
    return {Form::half};
  }
  const bool may_calibrate =
      target.form == Form::integer && !scheme.weights_only && evidence.has_ranges;
  const bool is_free = effort != Effort::plain && !overrides.replay &&
                       (scheme.weights_only || !needs_calibration(options, overrides));
  if (bit_width(scheme.weight_type.value_or(DataType::int8)) == 4 &&
      allows(job, scheme, Form::blocks4) &&
      (!may_calibrate || (is_free && !is_mostly_convs(model))))
    return {Form::blocks4};
  // On a GPU, blocks pay only where a product has one row and waits for its weight. Elsewhere
  // float16 is as fast and more exact, and every backend loads it.
  if (target.form != Form::integer)
    return {is_decoder(model) && allows(job, scheme, target.form) ? target.form : Form::stored};
  if (is_free && is_decoder(model) && has_form(target, Form::dynamic)) {
    // Only samples show which layers bear a scale by token, and only costs whether it pays.
    const bool has_costs = target.costs.is_measured || !options.costs.empty();
    const bool may_round_rows = evidence.has_samples && !scheme.weights_only && has_costs &&
                                allows(job, scheme, Form::by_token);
    return {may_round_rows                       ? Form::by_token
            : allows(job, scheme, Form::blocks8) ? Form::blocks8
                                                 : Form::stored,
            scheme.weights_only
                ? ""
                : "one range for all of a decoder's tokens would make each depend on the others"};
  }
  if (!may_calibrate && !scheme.weights_only) {
    job.note(
        "no samples or statistics were given, so only the weights are quantized (--weights-only); "
        "give -c DATA to compute in integers too");
  }
  return {may_calibrate ? Form::integer : Form::stored};
}

/// The forms besides the usual one that the options leave open.
std::vector<Form> other_forms(const Job& job, const QuantizeOptions& options,
                              const Constraints& constraints) {
  const Scheme& scheme = constraints.scheme;
  if (scheme.coverage == Coverage::everything) {
    const bool may_widen = has_form(scheme.target, Form::wide) && !options.scheme.activation_type;
    return may_widen ? std::vector{Form::wide} : std::vector<Form>();
  }
  if (scheme.form == Form::half || scheme.form == Form::blocks4) return {};
  std::vector<Form> forms{Form::stored, Form::floating};
  if (constraints.requires_form) return forms;
  for (const Form form : {Form::blocks8, Form::by_token, Form::dynamic, Form::integer}) {
    if (allows(job, options.scheme, form) && (scheme.is_calibrated() || !shares_one_range(form)))
      forms.push_back(form);
  }
  return forms;
}

/// What a budget may fall back on: more exact forms for a limit on error, and smaller for one on
/// size.
std::vector<Form> reserve_forms(const Job& job, const QuantizeOptions& options,
                                const Scheme& scheme) {
  std::vector<Form> forms;
  if (!sets_a_budget(options)) return forms;
  SchemeOptions any_width = options.scheme;
  any_width.weight_type.reset();
  if (has_form(scheme.target, Form::wide) && !options.scheme.activation_type)
    forms.push_back(Form::wide);
  if (scheme.form == Form::blocks4 && allows(job, any_width, Form::blocks8))
    forms.push_back(Form::blocks8);
  if (scheme.form != Form::half || options.max_size) forms.push_back(Form::stored);
  forms.push_back(Form::floating);
  if (options.max_size && allows(job, options.scheme, Form::blocks4))
    forms.push_back(Form::blocks4);
  return forms;
}

}  // namespace

bool sets_a_budget(const QuantizeOptions& options) {
  return options.min_sqnr || options.min_agreement || options.min_score || options.max_kl ||
         options.metric || options.max_size || options.max_label_drop;
}

Constraints resolve_constraints(const Job& job, const QuantizeOptions& options,
                                const Overrides& overrides, const Model& model, Effort effort,
                                Evidence evidence) {
  const UsualForm usual = usual_form(job, options, overrides, model, effort, evidence);
  Constraints constraints{.scheme = resolve_scheme(job, options.scheme, overrides, usual.form),
                          .ignores_costs = options.prefer == Preference::integers ||
                                           (effort == Effort::plain && !options.tune),
                          .tunes = options.tune,
                          .form_reason = is_calibrated(usual.form) ? "" : usual.reason,
                          .method = choose_method(job, options.method, options.percentile),
                          .percentile = options.percentile,
                          .nodes = overrides.nodes,
                          .unscaled = {std::from_range, unscaled_tensors(overrides)},
                          .replay = overrides.replay};
  if (Target& target = constraints.scheme.target; !options.costs.empty())
    target.costs = load_costs(options.costs, target);
  select_nodes(job, options.scheme, model, constraints.scheme);
  constraints.requires_form =
      usual.form == Form::dynamic || options.scheme.per_token ||
      (is_calibrated(usual.form) && !options.tune &&
       (needs_calibration(options, overrides) || !allows(job, options.scheme, Form::integer)));
  const auto add = [&](std::vector<Form>& to, const std::vector<Form>& forms) {
    for (const Form form : forms) {
      if (!std::ranges::contains(constraints.forms, form)) to.push_back(form);
    }
  };
  if (evidence.has_samples && !overrides.replay && (effort != Effort::plain || options.tune))
    add(constraints.forms, effort == Effort::plain ? std::vector{Form::stored}
                                                   : other_forms(job, options, constraints));
  add(constraints.reserve, reserve_forms(job, options, constraints.scheme));
  return constraints;
}

void use_float16(Constraints& constraints, std::shared_ptr<const NameSet> tensors) {
  if (!tensors) return;
  constraints.scheme.layout.half_tensors = std::move(tensors);
  const bool had_floats = std::ranges::contains(constraints.forms, Form::floating);
  std::ranges::replace(constraints.forms, Form::floating, Form::half);
  if (!constraints.budget.is_set()) return;
  constraints.reserve.push_back(had_floats ? Form::floating : Form::half);
}

Budget make_budget(const std::filesystem::path& model, const QuantizeOptions& options,
                   const Task& task) {
  if (options.min_score && task.name == TaskName::none)
    fail_usage("--min-score needs a task, and the model does not tell its own; give --task NAME");
  if (options.max_kl && task.name != TaskName::language_model)
    fail_usage("--max-kl is for language models; give --task language-model, or use --min-score");
  if (options.min_score > 1 && task.name != TaskName::audio)
    fail_usage("--min-score is {}; for this task it must be a fraction from 0 to 1",
               *options.min_score);
  Budget budget{options.min_sqnr, options.min_agreement, options.min_score, options.max_kl};
  if (options.max_size) {
    budget.max_bytes = static_cast<uint64_t>(*options.max_size * 1e6);
    budget.size_of = [&options](const Model& prepared, const Plan& plan) {
      return size_when_written(finish(emit(prepared, plan), options.effort));
    };
  }
  if (!options.metric) return budget;
  const double baseline = options.metric(model);
  if (!std::isfinite(baseline)) fail("the metric gave {} for the float model", baseline);
  budget.min_metric = baseline - options.max_drop;
  budget.metric = [&options](const Model& prepared, const Plan& plan) {
    const TemporaryPath folder = TemporaryPath::folder();
    const std::filesystem::path path = folder.path() / "candidate.onnx";
    PendingModel file(path);
    file.write(finish(emit(prepared, plan), options.effort));
    file.commit();
    return options.metric(path);
  };
  return budget;
}

}  // namespace onnxq
