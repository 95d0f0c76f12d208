#include "feed/model_samples.h"

#include "bundle/model_folder.h"
#include "core/text.h"
#include "data/folder.h"
#include "data/sequence_inputs.h"
#include "feed/decoder_samples.h"
#include "runtime/sample_loop.h"
#include "runtime/state.h"

namespace onnxq {
namespace fs = std::filesystem;

fs::path resolve_model(const fs::path& model, SampleOptions& options) {
  if (!is_folder(model)) return model;
  const std::vector<fs::path> models = list_models(model);
  if (models.size() > 1) {
    fail_usage("{} holds the models {}; give one of those files", quote_path(model),
               quote_list({models.begin(), models.end()}));
  }
  if (is_paddle_folder(model) && options.images.paddle_config.empty())
    options.images.paddle_config = model / kPaddleConfig;
  return model / models[0];
}

bool is_given(const SampleInput& input) { return !std::holds_alternative<std::monostate>(input); }

void require_samples(const SampleInput& calibration) {
  if (!is_given(calibration)) fail_usage("samples are needed to calibrate; give them with -c DATA");
}

void check_percentile(double percentile) {
  if (!(percentile > 50 && percentile <= 100)) {
    fail_usage("--percentile is {}; it must be above 50 and at most 100", percentile);
  }
}

std::optional<Method> choose_method(const Job& job, std::optional<Method> method,
                                    double percentile) {
  if (percentile == kDefaultPercentile) return method;
  if (method && method != Method::percentile)
    job.note(fmt::format("--percentile has no effect with --method {}", choice_name(*method)));
  return method.value_or(Method::percentile);
}

Samples open_model_samples(const SampleInput& input, const SampleOptions& options,
                           const Model& model, const Runtime& runtime) {
  if (!is_given(input)) return nullptr;
  const std::vector<StateLink> links = parse_state_links(options.state, model);
  if (links.empty()) {
    const Samples decoded = open_decoder_samples(input, options, model, runtime);
    return decoded ? decoded
                   : open_filled_samples(input, options, input_specs(model), runtime.monitor,
                                         model.file);
  }
  InputSpecs inputs = with_fillable_optional(input_specs(model));
  for (const StateLink& link : links) {
    std::erase_if(inputs, [&](const InputSpec& spec) {
      return spec.name == model.graph.inputs[link.input].name;
    });
  }
  if (inputs.empty()) fail_usage("--state leaves no input for the samples to feed");
  return record_state(runtime, model,
                      open_samples(input, options, inputs, runtime.monitor, model.file), links);
}

}  // namespace onnxq
