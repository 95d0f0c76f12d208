// The JSON of `debug` and `inspect`, and the web page, which is a view of the same data.
#include "onnxq/debug.h"

#include <fmt/format.h>

#include <cmath>

#include "onnxq/process.h"
#include "report/json.h"
#include "report/page_files.h"
#include "report/verdict.h"

namespace onnxq {
namespace {

template <class T>
Json list_of(const std::vector<T>& items, const auto& convert) {
  Json list = Json::array();
  for (const T& item : items) list.push_back(convert(item));
  return list;
}

template <class T>
Json or_null(const std::optional<T>& value) {
  return value ? Json(*value) : Json();
}

Json inspection_json(const InspectReport& report) {
  const auto tensor = [](const TensorSummary& summary) {
    Json entry{{"name", summary.name}, {"type", summary.type}, {"shape", summary.shape}};
    if (summary.bytes > 0) entry["bytes"] = summary.bytes;
    return entry;
  };
  const auto storage = [](const StorageShare& share) {
    return Json{{"type", share.type}, {"tensors", share.tensors}, {"bytes", share.bytes}};
  };
  const auto kernel = [](const KernelShare& share) {
    return Json{{"op", share.op},
                {"kind", choice_name(share.kind)},
                {"count", share.count},
                {"ms", or_null(share.ms)}};
  };
  const auto fallback = [](const Fallback& node) {
    return Json{
        {"node", node.node}, {"op", node.op}, {"reason", node.reason}, {"ms", or_null(node.ms)}};
  };
  return {{"report_version", 1},
          {"onnxq_version", version()},
          {"runtime_version", report.runtime_version},
          {"model",
           {{"path", report.model.string()},
            {"bytes", report.bytes},
            {"form", report.form},
            {"opset", report.opset},
            {"nodes", report.nodes}}},
          {"inputs", list_of(report.inputs, tensor)},
          {"outputs", list_of(report.outputs, tensor)},
          {"storage", list_of(report.storage, storage)},
          {"largest", list_of(report.largest, tensor)},
          {"kernels", list_of(report.kernels, kernel)},
          {"fallbacks", list_of(report.fallbacks, fallback)},
          {"total_ms", or_null(report.total_ms)},
          {"target", report.target ? Json(choice_name(*report.target)) : Json()},
          {"violations", json_of(report.violations)},
          {"warnings", report.warnings}};
}

Json tensor_json(const TensorError& tensor, bool with_histogram) {
  Json entry{{"name", tensor.name}, {"layer", tensor.layer}, {"op", tensor.op},
             {"type", tensor.type}, {"depth", tensor.depth}, {"per_channel", tensor.per_channel}};
  set_if_present(entry, "sqnr_db", tensor.sqnr_db);
  set_if_present(entry, "qdq_sqnr_db", tensor.qdq_sqnr_db);
  set_if_present(entry, "channel_sqnr_db", tensor.channel_sqnr_db);
  set_if_present(entry, "cosine", tensor.cosine);
  const RangeUse& use = tensor.use;
  set_if_present(entry, "clipped", use.clipped);
  set_if_present(entry, "codes_used", use.codes_used);
  set_if_present(entry, "channel_spread", use.channel_spread);
  entry["range"] = {use.lowest, use.highest};
  set_if_present(entry, "encoded_range", use.encoded);
  if (tensor.is_bias) entry["bias"] = true;
  if (tensor.fitted) entry["fitted"] = true;
  if (tensor.may_saturate) entry["may_saturate"] = true;
  if (!with_histogram) return entry;
  // A lone value may be spread over two bins, and must not vanish.
  const auto whole = [](double count) { return std::llround(std::ceil(count)); };
  entry["histogram"] = list_of(use.histogram, whole);
  if (!use.clipped_histogram.empty())
    entry["clipped_histogram"] = list_of(use.clipped_histogram, whole);
  return entry;
}

Json debug_json(const DebugReport& report, bool with_histograms) {
  const std::vector<TensorError> none;
  const std::vector<TensorError>& weights = report.weights ? *report.weights : none;
  const std::vector<TensorError>& activations = report.activations ? *report.activations : none;
  // A tensor that is quantized twice keeps its worse figures. The activations are worst first.
  Json by_weight = Json::object();
  for (const TensorError& weight : weights) {
    const double known = by_weight.value(weight.name, *weight.sqnr_db);
    by_weight[weight.name] = std::min(known, *weight.sqnr_db);
  }
  Json by_activation = Json::object();
  for (const TensorError& activation : activations) {
    Json entry{{"qdq_err", *activation.qdq_sqnr_db}};
    set_if_present(entry, "xmodel_err", activation.sqnr_db);
    by_activation.emplace(activation.name, std::move(entry));
  }
  const auto tensor = [&](const TensorError& error) { return tensor_json(error, with_histograms); };
  const auto unmatched = [](const Unmatched& entry) {
    return Json{{"name", entry.name}, {"reason", entry.reason}};
  };
  const auto sensitivity = [](const LayerSensitivity& layer) {
    Json entry{{"layer", layer.layer},
               {"op", layer.op},
               {"depth", layer.depth},
               {"sqnr_db", layer.sqnr_db}};
    set_if_present(entry, "weights_sqnr_db", layer.weights_sqnr_db);
    set_if_present(entry, "activations_sqnr_db", layer.activations_sqnr_db);
    return entry;
  };
  const auto finding = [](const Finding& entry) {
    return Json{{"layer", entry.layer}, {"cause", entry.cause}, {"text", entry.text}};
  };
  const auto file = [](const std::filesystem::path& path, uint64_t bytes) {
    return Json{{"path", path.string()}, {"bytes", bytes}};
  };
  const Verdict verdict = verdict_of(report);
  return {{"weight_sqnr_db", by_weight},
          {"activation_sqnr_db", by_activation},
          {"report_version", 1},
          {"onnxq_version", version()},
          {"runtime_version", report.runtime_version},
          {"float_model", file(report.float_model, report.float_bytes)},
          {"quantized_model", file(report.quantized_model, report.quantized_bytes)},
          {"samples", report.samples},
          {"verdict", {{"level", verdict.level}, {"text", verdict.sentence()}}},
          {"task", json_of(report.task)},
          {"choices", json_of(report.choices)},
          {"unchecked_layers", report.unchecked_layers},
          {"outputs", json_of(report.outputs)},
          {"simulated_sqnr_db", or_null(report.simulated_sqnr_db)},
          {"weights", list_of(weights, tensor)},
          {"activations", list_of(activations, tensor)},
          {"unmatched", list_of(report.unmatched, unmatched)},
          {"sensitivity", list_of(report.sensitivity, sensitivity)},
          {"findings", list_of(report.findings, finding)},
          {"command", report.command},
          {"command_reason", report.command_reason},
          {"warnings", report.warnings}};
}

}  // namespace

std::string to_json(const InspectReport& report) { return dump(inspection_json(report)); }

std::string to_json(const DebugReport& report) { return dump(debug_json(report, false)); }

std::string to_html(const DebugReport& report) {
  Json data = debug_json(report, true);
  data.erase("weight_sqnr_db");
  data.erase("activation_sqnr_db");
  data["float_profile"] = or_null(report.float_profile.transform(inspection_json));
  data["quantized_profile"] = or_null(report.quantized_profile.transform(inspection_json));
  data["speed"] = report.speed ? json_of(*report.speed) : Json();
  data["steps"] = json_of(report.steps);
  // Without a "<", nothing in the data can end its script element or start a comment.
  std::string inert;
  for (const char c : dump(data, -1)) inert += c == '<' ? "\\u003c" : std::string(1, c);
  return fmt::format(fmt::runtime(kPageHtml), fmt::arg("style", kPageCss),
                     fmt::arg("script", kPageScript), fmt::arg("data", inert));
}

}  // namespace onnxq
