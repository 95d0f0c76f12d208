#include "request/request.h"

#include <cmath>

#include "bundle/genai_model.h"
#include "calibrate/shards.h"
#include "core/text.h"
#include "feed/model_samples.h"
#include "feed/own_samples.h"
#include "graph/provenance.h"
#include "graph/schema.h"
#include "replay/decisions.h"
#include "request/fusion.h"
#include "request/input_shapes.h"
#include "request/label_budget.h"
#include "request/method_options.h"
#include "request/scheme.h"
#include "request/unrunnable.h"
#include "task/infer.h"

namespace onnxq {
namespace {

void note_idle_options(const Job& job, const QuantizeOptions& options, const Scheme& scheme,
                       bool has_samples) {
  const auto note_if = [&](bool is_idle, std::string_view flags, std::string_view reason) {
    if (is_idle) job.note(fmt::format("{} has no effect {}", flags, reason));
  };
  const bool has_ranges = scheme.is_calibrated();
  const bool chooses_ranges = has_ranges && (has_samples || !options.stats.empty());
  constexpr std::string_view kNoRanges = "where no activation is calibrated";
  note_if(!chooses_ranges && options.percentile != kDefaultPercentile, "--percentile", kNoRanges);
  note_if(!chooses_ranges && options.method, "--method", kNoRanges);
  note_if(!has_ranges && !options.stats.empty(), "--stats", kNoRanges);
  note_if(is_given(options.eval) && options.no_verify && !sets_a_budget(options) &&
              options.html_report.empty(),
          "--eval", "with --no-verify");
  note_if(!options.costs.empty() && options.effort == Effort::plain && !options.tune, "--costs",
          "at --effort plain");
  note_if(!options.costs.empty() && options.prefer == Preference::integers, "--costs",
          "with --prefer integers");
  note_if(options.task && options.no_verify && !has_samples, "--task", "with --no-verify");
  if (has_samples || is_given(options.eval)) return;
  note_if(options.task && !options.no_verify, "--task", "without samples");
  note_if(!options.costs.empty(), "--costs", "without samples");
  const SampleOptions& reading = options.samples;
  ImageOptions images = reading.images;
  images.paddle_config.clear();  // A PaddleOCR folder sets it unasked.
  note_if(images != ImageOptions(), "image preprocessing", "without samples");
  note_if(reading.max_samples.has_value(), "--max-samples", "without samples");
  note_if(reading.skip_bad, "--skip-bad", "without samples");
  note_if(!reading.state.empty(), "--state", "without samples");
}

void mention_doubts(const Job& job, const Model& model) {
  if (model.opset() > newest_known_opset()) {
    job.warn(
        fmt::format("the model has opset {}, and onnxq knows the operators of {} at most; rely on "
                    "the result only once it is verified",
                    model.opset(), newest_known_opset()));
  }
  if (model.demoted_inputs > 0) {
    job.note(fmt::format(
        "the model lists its weights as inputs, as old exporters do; {} became constants",
        count_of(model.demoted_inputs, "such input")));
  }
}

Effort possible_effort(const Job& job, const QuantizeOptions& options, const Request& request,
                       Effort wanted) {
  const Scheme& scheme = request.constraints.scheme;
  if (!scheme.is_calibrated()) {
    if (bit_width(scheme.weight_type) > 8 || scheme.form == Form::half)
      return Effort::plain;  // Fitting has nothing to gain.
    if (!request.samples && bit_width(scheme.weight_type) == 4)
      job.note("4-bit weights lose far less if they are rounded with samples; give -c DATA");
    return request.samples ? wanted : Effort::plain;
  }
  if (request.samples || wanted == Effort::plain) return wanted;
  if (request.overrides.replay) {
    fail_usage(
        "the overrides replay --effort {}, which needs that run's samples; give them with -c",
        choice_name(wanted));
  }
  job.warn(
      fmt::format("--effort {} needs samples besides {}, so plain was used; give them with -c DATA",
                  choice_name(wanted), options.stats.empty() ? "--overrides" : "--stats"));
  return Effort::plain;
}

/// Rounding only the weights to 8 bits has no use for samples, and they take a while to write.
/// For a GPU they also show what would overflow float16.
bool writes_own_samples(const QuantizeOptions& options, const Model& model, Effort effort) {
  const SchemeOptions& scheme = options.scheme;
  const bool is_fine =
      (scheme.weights_only || scheme.float_type == FloatType::float16) &&
      bit_width(scheme.weight_type.value_or(DataType::int8)) >= 8 &&
      (!target_named(scheme.target).prefers_float16 || scheme.float_type == FloatType::float32);
  return !is_given(options.calibration) && options.stats.empty() && effort != Effort::plain &&
         (!is_fine || (sets_a_budget(options) && !is_given(options.eval))) &&
         can_write_samples(model, options.samples);
}

void require_needed_samples(const QuantizeOptions& options) {
  const SchemeOptions& scheme = options.scheme;
  const bool eval_serves =
      is_given(options.eval) && (scheme.weights_only || scheme.dynamic || scheme.per_token);
  if (((sets_a_budget(options) || options.tune) && !eval_serves) ||
      (!options.html_report.empty() && !is_given(options.eval)))
    require_samples(options.calibration);
}

}  // namespace

void validate(const QuantizeOptions& options) {
  check_percentile(options.percentile);
  validate_label_options(options);
  if (options.min_sqnr && !std::isfinite(*options.min_sqnr))
    fail_usage("--min-sqnr must be a finite number of dB");
  if (options.min_agreement && !(*options.min_agreement >= 0 && *options.min_agreement <= 1)) {
    fail_usage("--min-agreement is {}; it must be a fraction from 0 to 1, such as 0.99",
               *options.min_agreement);
  }
  for (const auto& [flag, value] :
       {std::pair{"min-score", options.min_score}, {"max-kl", options.max_kl}}) {
    if (value && !(*value >= 0 && std::isfinite(*value)))
      fail_usage("--{} is {}; it must be a finite number, 0 or more", flag, *value);
  }
  if (options.max_size && !(*options.max_size > 0 && *options.max_size < 1e9))
    fail_usage("--max-size is {}; it must be a number of megabytes above 0", *options.max_size);
  if (!(options.max_drop >= 0))
    fail_usage("max_drop is {}; it must be 0 or more", options.max_drop);
  const SchemeOptions& scheme = options.scheme;
  if (options.tune && (scheme.weights_only || scheme.dynamic || scheme.per_token))
    fail_usage(
        "--tune chooses among calibrated layers; drop it, or --weights-only, --dynamic and "
        "--per-token");
}

Request load_request(Job& job, QuantizeFiles& files, const QuantizeOptions& options) {
  Request request;
  if (!options.scheme.overrides.empty())
    request.overrides = load_overrides(options.scheme.overrides);
  const Overrides& overrides = request.overrides;
  Model& model = request.original = files.load_model();
  forget_provenance(model);
  request.window_caches = open_window_caches(model);
  widen_bfloat16_layers(job, model);
  fix_named_shapes(options.scheme.input_shape, model);
  mention_doubts(job, model);

  const Effort wanted = overrides.replay ? overrides.replay->effort : options.effort;
  const bool writes_samples = writes_own_samples(options, model, wanted);
  if (!writes_samples) require_needed_samples(options);
  const bool has_samples = is_given(options.calibration) || writes_samples;
  const bool has_ranges = has_samples || !options.stats.empty() ||
                          !statistics_of(overrides).empty() || replays_calibration(overrides);
  request.constraints =
      resolve_constraints(job, options, overrides, model, wanted, {has_samples, has_ranges});
  const Scheme& scheme = request.constraints.scheme;
  check_genai_request(options, scheme);
  request.constraints.owns_cache = options.bundle == Bundle::genai;
  note_idle_options(job, options, scheme, has_samples);
  job.runtime.integers = integers_for(scheme.target, job.runtime);
  if (options.tune && job.runtime.integers != Integers::native) {
    fail_usage("--tune times this machine, which is not --target {}; run it there, or drop it",
               choice_name(scheme.target.name));
  }

  if (!options.stats.empty() && scheme.is_calibrated())
    request.saved = merge_shards(options.stats, model_fingerprint(files.model_path, model),
                                 job.runtime.monitor);
  request.samples = open_model_samples(
      writes_samples ? write_own_samples(job.runtime, model, options.samples) : options.calibration,
      options.samples, model, job.runtime);
  request.eval = open_model_samples(options.eval, options.samples, model, job.runtime);
  if (scheme.target.static_graph) fix_shapes_as_seen(job, {request.samples, request.eval}, model);
  files.open();
  request.effort = possible_effort(job, options, request, wanted);
  request.task = choose_task(options.task, model, files.model_path, options.samples.images);
  request.constraints.budget = make_budget(files.model_path, options, request.task);
  request.score_on_labels = open_labels(job.runtime, options, model, request.eval, request.task);
  limit_label_drop(request.constraints.budget, job.runtime, options, request.score_on_labels);
  return request;
}

Statistics saved_statistics(const Job& job, const Request& request, const Model& prepared) {
  if (request.saved) {
    return key_by_name(*request.saved, prepared,
                       tensors_to_observe(prepared, request.constraints.scheme),
                       job.runtime.monitor);
  }
  Statistics statistics = request.samples ? Statistics() : statistics_of(request.overrides);
  if (!statistics.empty()) hand_statistics_down(prepared, statistics);
  return statistics;
}

}  // namespace onnxq
