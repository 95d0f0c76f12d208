#include "onnxq/process.h"
#include "onnxq/quantize.h"
#include "report/json.h"
#include "report/verdict.h"

namespace onnxq {
namespace {

Json json_of(const Verification& verification) {
  Json result{{"runtime_version", verification.runtime_version},
              {"samples", verification.samples},
              {"sample_source", verification.on_eval_samples ? "eval" : "calibration"}};
  set_if_present(result, "worst_sqnr_db", worst_sqnr_db(verification.outputs));
  const Verification reported = as_reported(verification);
  result["outputs"] = onnxq::json_of(reported.outputs);
  result["simulated"] = verification.simulated;
  result["held_out"] = verification.on_eval_samples || verification.on_held_out_samples;
  const Verdict verdict = verdict_of(verification);
  result["verdict"] = {{"level", verdict.level}, {"text", verdict.sentence()}};
  result["task"] = onnxq::json_of(reported.task);
  result["chose_the_model"] = verification.chose_the_model;
  result["rewrites_unchecked"] = verification.rewrites_unchecked;
  result["choices"] = onnxq::json_of(verification.choices);
  result["unchecked_layers"] = verification.unchecked_layers;
  for (const LabelScore& score : reported.label_scores) {
    result["labels"].push_back({{"metric", score.metric},
                                {"lower_is_better", score.lower_is_better},
                                {"float", score.float_score},
                                {"quantized", score.quantized_score},
                                {"drop", score.drop()},
                                {"uncertainty", score.uncertainty},
                                {"samples", score.samples}});
  }
  if (verification.speed) result["speed"] = onnxq::json_of(*verification.speed);
  set_if_present(result, "prefill_tokens", verification.prefill_tokens);
  set_if_present(result, "decoding_context", verification.decoding_context);
  if (verification.decoding_speed)
    result["decoding_speed"] = onnxq::json_of(*verification.decoding_speed);
  if (const std::optional<KernelCount>& kernels = verification.kernels) {
    result["kernels"] = {{"weighted", kernels->weighted}, {"integer", kernels->integer}};
  }
  if (const std::optional<Placement>& placement = verification.placement) {
    result["placement"] = {{"provider", placement->provider},
                           {"partitions", placement->partitions},
                           {"cpu_nodes", placement->cpu_nodes}};
  }
  return result;
}

}  // namespace

Json json_of(const std::optional<TaskScore>& task) {
  if (!task) return nullptr;
  Json entry{{"name", choice_name(task->name)},
             {"metric", task->metric},
             {"score", task->score},
             {"lower_is_better", task->lower_is_better},
             {"uncertainty", task->uncertainty},
             {"samples", task->samples},
             {"decisive", task->is_decisive},
             {"inferred", !task->inferred_from.empty()}};
  set_if_present(entry, "top1_agreement", task->top1_agreement);
  entry["cases"] = task->cases;
  set_if_present(entry, "worst_case", task->worst_case);
  set_if_present(entry, "constant_score", task->constant_score);
  if (!task->also_matched.empty()) entry["also_matched"] = task->also_matched;
  return entry;
}

Json json_of(const std::vector<ChoiceAgreement>& choices) {
  Json list = Json::array();
  for (const ChoiceAgreement& choice : choices)
    list.push_back({{"node", choice.node}, {"op", choice.op}, {"agreement", choice.agreement}});
  return list;
}

Json json_of(const std::vector<StepReport>& steps) {
  Json list = Json::array();
  for (const StepReport& step : steps)
    list.push_back({{"name", step.name}, {"kept", step.kept}, {"sqnr_db", step.sqnr_db}});
  return list;
}

Json json_of(const Speed& speed) {
  return {{"float_ms", speed.float_ms},
          {"quantized_ms", speed.quantized_ms},
          {"speedup", speed.speedup},
          {"threads", 1}};
}

Json json_of(const std::vector<Violation>& violations) {
  Json list = Json::array();
  for (const Violation& violation : violations)
    list.push_back({{"rule", violation.rule}, {"names", violation.names}});
  return list;
}

Json json_of(const std::vector<OutputError>& outputs) {
  Json list = Json::array();
  for (const OutputError& output : outputs) {
    Json entry{{"name", output.name}};
    if (!output.stands_for.empty()) entry["stands_for"] = output.stands_for;
    set_if_present(entry, "sqnr_db", output.sqnr_db);
    set_if_present(entry, "sqnr_uncertainty_db", output.sqnr_uncertainty_db);
    set_if_present(entry, "constant_sqnr_db", output.constant_sqnr_db);
    set_if_present(entry, "cosine", output.cosine);
    set_if_present(entry, "worst_sample_sqnr_db", output.worst_sample_sqnr_db);
    if (!output.worst_sample.empty()) entry["worst_sample"] = output.worst_sample;
    set_if_present(entry, "top1_agreement", output.top1_agreement);
    set_if_present(entry, "exact_agreement", output.exact_agreement);
    entry["parts"] = Json::array();
    for (const PartError& part : output.parts)
      entry["parts"].push_back({{"name", part.name}, {"sqnr_db", part.sqnr_db}});
    list.push_back(std::move(entry));
  }
  return list;
}

std::string to_json(const QuantizeReport& report) {
  Json layers = Json::array();
  for (const LayerReport& layer : report.layers) {
    layers.push_back({{"name", layer.name},
                      {"op", layer.op},
                      {"integer", layer.integer},
                      {"weight_bits", layer.weight_bits},
                      {"activation_bits", layer.activation_bits},
                      {"reason", layer.reason}});
  }
  Json float_constants = Json::array();
  for (const auto& [name, bytes] : report.float_constants)
    float_constants.push_back({{"name", name}, {"bytes", bytes}});
  Json alternatives = Json::array();
  for (const Alternative& other : report.alternatives) {
    alternatives.push_back(
        {{"name", other.name}, {"flags", other.flags}, {"extra_bytes", other.extra_bytes}});
    set_if_present(alternatives.back(), "sqnr_db", other.sqnr_db);
    set_if_present(alternatives.back(), "speedup", other.speedup);
  }
  Json whole_run;
  if (const std::optional<WholeRun>& run = report.whole_run) {
    whole_run = {{"samples", run->samples},
                 {"on_eval_samples", run->on_eval_samples},
                 {"same_outputs", run->same_outputs},
                 {"tokens", run->tokens},
                 {"changed_tokens", run->changed_tokens},
                 {"speed", run->speed ? json_of(*run->speed) : Json()}};
  }
  Json seconds = Json::object();
  for (const auto& [stage, time] : report.seconds) seconds[stage] = time;
  Json result({
      {"report_version", 1},
      {"onnxq_version", version()},
      {"input", {{"path", report.input.string()}, {"bytes", report.input_bytes}}},
      {"output",
       {{"path", report.output.string()},
        {"bytes", report.output_bytes},
        {"opset", report.opset},
        {"ir_version", report.ir_version},
        {"oldest_runtime", report.oldest_runtime.version}}},
      {"form", report.form},
      {"form_reason", report.form_reason},
      {"float_type", choice_name(report.float_type)},
      {"target", choice_name(report.target)},
      {"violations", json_of(report.violations)},
      {"pruned_initializers", report.pruned_initializers},
      {"stripped_pairs", report.stripped_pairs.value_or(0)},
      {"effort", choice_name(report.effort)},
      {"calibration",
       {{"samples", report.calibration_samples},
        {"held_out", report.held_out_samples},
        {"method", choice_name(report.method)}}},
      {"verification", report.verification ? json_of(*report.verification) : Json()},
      {"whole_run", whole_run},
      {"steps", json_of(report.steps)},
      {"alternatives", alternatives},
      {"layers", layers},
      {"float_constants", float_constants},
      {"seconds", seconds},
      {"warnings", report.warnings},
  });
  if (const std::optional<ProgramShare>& share = report.program_share) {
    result["program_share"] = {
        {"of_whole", share->of_whole}, {"of_work", share->of_work}, {"minor", share->is_minor}};
  }
  if (report.web_import) result["output"]["web_import"] = report.web_import->module;
  return dump(result);
}

}  // namespace onnxq
