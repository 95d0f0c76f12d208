#include "replay/retry.h"

#include <ranges>

#include "analyze/model_form.h"
#include "calibrate/shards.h"
#include "core/flags_of.h"
#include "core/text.h"
#include "data/folder.h"
#include "graph/provenance.h"
#include "plan/coverage.h"
#include "report/advice.h"

namespace onnxq {
namespace fs = std::filesystem;
namespace {

constexpr const char* kUnknownSamples = "CALIBRATION_SAMPLES";

/// A flag that can bring about the findings of one cause.
struct Culprit {
  std::string_view cause;
  std::string_view flag;
  std::string_view value;  ///< Empty for any.
};

constexpr auto kCulprits = std::to_array<Culprit>({
    {"saturation", "--full-range"},
    {"clipping", "--method"},
    {"clipping", "--percentile"},
    {"unused range", "--min-range"},
    {"unused range", "--effort", "plain"},
    {"uneven channels", "--per-tensor"},
    {"uneven channels", "--effort", "plain"},
    {"outliers", "--method"},
    {"outliers", "--percentile"},
    {"outliers", "--effort", "plain"},
    {"rounding", "--effort", "plain"},
});

/// Takes out of `flags` those that the findings blame, and describes each.
std::vector<std::string> drop_culprits(const std::vector<Finding>& findings,
                                       std::vector<std::string>& flags) {
  std::vector<std::string> dropped;
  for (const auto& [cause, flag, value] : kCulprits) {
    const auto first = std::ranges::find(flags, flag);
    if (first == flags.end() || !std::ranges::contains(findings, cause, &Finding::cause)) continue;
    const auto end = std::find_if(first + 1, flags.end(),
                                  [](const std::string& word) { return word.starts_with("--"); });
    if (!value.empty() && *(end - 1) != value) continue;
    dropped.push_back(fmt::format("`{}` ({})", fmt::join(first, end, " "), cause));
    flags.erase(first, end);
  }
  return dropped;
}

void spell_command(std::vector<std::string> flags, bool with_budget, DebugReport& report) {
  const std::vector<std::string> dropped = drop_culprits(report.findings, flags);
  fs::path output = report.quantized_model;
  output.replace_extension(".retry.onnx");
  report.command = fmt::format("onnxq quantize {} -o {}", shell_word(report.float_model.string()),
                               shell_word(output.string()));
  for (const std::string& word : flags)
    report.command += " " + shell_word(word == "--calibration" ? "-c" : word);
  std::string& reason = report.command_reason = "This quantizes the model again";
  if (!dropped.empty()) reason += fmt::format(", without {}", fmt::join(dropped, " and "));
  reason += ".";
  if (with_budget) {
    // A list of layers to keep in float can make things worse, while a budget holds or fails.
    const std::string budget = suggest_budget(report.outputs, report.task);
    report.command += " " + budget;
    reason +=
        fmt::format(" `{}` gives the most harmful layers more precision until it is met.", budget);
  }
  if (std::ranges::contains(flags, kUnknownSamples))
    reason += fmt::format(" Put your samples in place of {}.", kUnknownSamples);
}

bool may_be_calibration_set(const Model& quantized, const fs::path& path,
                            const SampleSource& samples) {
  if (!quantized.run.first_sample.empty())
    return sample_fingerprint(samples.load(0)) == quantized.run.first_sample;
  const std::string name = lowercase((path / "").parent_path().filename().string());
  return std::ranges::none_of(std::array{"eval", "val", "test", "held"},
                              [&](const char* word) { return name.contains(word); });
}

fs::path calibration_set_beside(const fs::path& path) {
  const fs::path folder = (path / "").parent_path().parent_path();
  for (const char* name : {"calibration", "calib"}) {
    if (is_folder(folder / name)) return folder / name;
  }
  return kUnknownSamples;
}

/// Another tool's model tells only its form.
std::vector<std::string> flags_by_form(const Model& quantized) {
  const ModelForm form = form_of(quantized);
  bool has_blocks = false;
  for_each_node(quantized.graph,
                [&](const Node& node) { has_blocks |= node.attribute<int64_t>("bits", 0) == 4; });
  SchemeOptions options{.format = form == ModelForm::qlinear ? Format::qlinear : Format::qdq,
                        .weights_only = form == ModelForm::weights_only,
                        .dynamic = form == ModelForm::dynamic};
  if (has_blocks) options.weight_type = DataType::int4;
  return flags_of(options);
}

/// The options that describe the result, so that one which only pins a default changes no byte.
SchemeOptions without_idle_pins(SchemeOptions options, const Quantization& result) {
  const Scheme& scheme = result.options.scheme;
  const Scheme usual = default_scheme(options.target);
  const auto drop_if = [](auto& option, bool is_idle) {
    if (is_idle) option = {};
  };
  options.overrides.clear();
  options.format = scheme.layout.format;
  options.strip_inner_qdq = scheme.strip_inner_pairs;
  options.fold_at_load = false;
  options.dynamic = scheme.form == Form::dynamic;
  options.per_token = scheme.form == Form::by_token;
  options.weights_only = scheme.is_weights_only() && scheme.form != Form::half;
  const bool is_wide = std::ranges::contains(std::views::values(result.options.assigned),
                                             Form::wide, &Assignment::form);
  drop_if(options.activation_type, scheme.activation_type == usual.activation_type && !is_wide);
  drop_if(options.weight_type, scheme.weight_type == usual.weight_type);
  drop_if(options.activation_symmetry, scheme.symmetric_activations == usual.symmetric_activations);
  drop_if(options.weight_symmetry,
          scheme.weight_type == DataType::int8 && options.weight_symmetry == Symmetry::symmetric);
  drop_if(options.block_size,
          scheme.block_size != 0 && scheme.block_size == scheme.target.block_sizes.front());
  drop_if(options.full_range, !usual.avoids_saturation);
  drop_if(options.float_type, !scheme.layout.half_tensors && !scheme.target.keeps_float16);
  bool selects = false;
  for_each_node(result.model().graph, [&](const Node& node) {
    const bool matters = scheme.is_calibrated()
                             ? behavior_on(scheme.target, result.model(), node).role != Role::none
                             : holds_weights(result.model(), node);
    selects |= (matters && scheme.selection.refusal(node)) || is_insisted_on(scheme, node);
  });
  drop_if(options.op_types, !selects);
  drop_if(options.nodes, !selects);
  return options;
}

}  // namespace

RunRecord record_run(const QuantizeOptions& options, Effort effort, const Quantization& result,
                     const SampleSource* samples) {
  const Scheme& scheme = result.options.scheme;
  QuantizeOptions kept{.scheme = without_idle_pins(options.scheme, result)};
  if (scheme.is_calibrated()) {
    const Method method = result.variant->method;
    if (result.overruled_costs) kept.prefer = Preference::integers;
    kept.effort = effort;
    if (method == Method::percentile) kept.percentile = options.percentile;
    if (method == Method::percentile || method == Method::entropy) kept.method = method;
  }
  // A plain result is the same from saved statistics or overrides, so it must not depend on
  // samples.
  const bool is_fitted = samples && effort != Effort::plain;
  return {flags_of(kept), is_fitted ? sample_fingerprint(samples->load(0)) : ""};
}

void suggest_retry(QuantizeOptions options, DebugReport& report) {
  if (report.findings.empty()) return;
  options.min_sqnr = options.min_agreement = options.min_score = options.max_kl = std::nullopt;
  options.no_verify = false;
  if (std::holds_alternative<Samples>(options.calibration))
    options.calibration = fs::path(kUnknownSamples);
  spell_command(flags_of(options), true, report);
}

void suggest_retry(const Model& quantized, const DebugOptions& options, const SampleSource* samples,
                   DebugReport& report) {
  if (report.findings.empty()) return;
  std::vector<std::string> flags =
      quantized.metadata.contains(kProvenanceKey) ? quantized.run.flags : flags_by_form(quantized);
  QuantizeOptions reading{
      .samples = options.samples, .runtime = options.runtime, .task = options.task};
  reading.samples.max_samples.reset();
  reading.runtime.threads.reset();
  const auto* path = std::get_if<fs::path>(&options.calib_data_dir);
  const ModelForm form = form_of(quantized);
  const bool needs_samples =
      form == ModelForm::qdq || form == ModelForm::qlinear || !quantized.run.first_sample.empty();
  if (path && samples && needs_samples && may_be_calibration_set(quantized, *path, *samples)) {
    reading.calibration = *path;
  } else {
    // Calibrating on the samples that judge the result would flatter it.
    if (needs_samples) reading.calibration = path ? calibration_set_beside(*path) : kUnknownSamples;
    if (path) reading.eval = *path;
  }
  flags.insert_range(flags.begin(), flags_of(reading));
  spell_command(std::move(flags), !report.outputs.empty(), report);
}

}  // namespace onnxq
