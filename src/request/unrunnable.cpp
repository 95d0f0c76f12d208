#include "request/unrunnable.h"

#include "core/text.h"
#include "graph/layer.h"
#include "graph/schema.h"
#include "prepare/rewrites.h"

namespace onnxq {

void widen_bfloat16_layers(const Job& job, Model& model) {
  const auto is_bfloat16 = [&](const std::string& name) {
    return model.type_of(name).element == DataType::bfloat16;
  };
  if (std::ranges::none_of(model.constants,
                           [&](const auto& entry) { return is_bfloat16(entry.first); }))
    return;
  Model widened = model;
  infer_types(widened);
  bool has_such_layers = false;
  for_each_node(widened.graph, [&](const Node& node) {
    for (const std::string& name : node.inputs) {
      has_such_layers |= (is_weighted(node) || node.domain == "com.microsoft") &&
                         widened.type_of(name).element == DataType::bfloat16;
    }
  });
  if (!has_such_layers) return;
  widen_floats(widened, DataType::bfloat16);
  model = std::move(widened);
  job.warn(
      "the model computes in bfloat16, which ONNX Runtime's CPU provider cannot. onnxq computes it "
      "in float32 behind the same inputs and outputs, and so does a model that it writes; nothing "
      "was compared with a run in bfloat16");
}

void do_without_running(const Job& job, const MissingKernel& missing, QuantizeOptions& options) {
  const bool has_budget = options.min_sqnr || options.min_agreement || options.min_score ||
                          options.max_kl || options.metric || options.max_size;
  if (has_budget || options.tune || !options.html_report.empty()) {
    fail("{}. Or drop {}, and the weights are quantized without a run", missing.what(),
         has_budget     ? "the budget"
         : options.tune ? "--tune"
                        : "--html-report");
  }
  const bool loses_ranges = is_given(options.calibration) && options.stats.empty() &&
                            !options.scheme.dynamic && !options.scheme.weights_only;
  job.warn(fmt::format(
      "the runtime here cannot run the model ({}), so {}nothing was verified: neither the result's "
      "accuracy, nor its speed, nor that it loads. Check it where it will run",
      missing.cause().reason, loses_ranges ? "only its weights were quantized, and " : ""));
  options.scheme.weights_only |= loses_ranges;
  options.calibration = options.eval = {};
  options.samples = {};
  options.task.reset();
  options.no_verify = true;
}

}  // namespace onnxq
