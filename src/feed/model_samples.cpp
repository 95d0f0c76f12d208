#include "feed/model_samples.h"

#include "core/text.h"
#include "data/sequence_inputs.h"
#include "feed/decoder_samples.h"
#include "feed/transducer_samples.h"
#include "runtime/sample_loop.h"
#include "runtime/state.h"

namespace onnxq {

bool is_given(const SampleInput& input) { return !std::holds_alternative<std::monostate>(input); }

void require_samples(const SampleInput& calibration) {
  if (!is_given(calibration)) fail_usage("samples are needed to calibrate; give them with -c DATA");
}

Samples open_model_samples(const SampleInput& input, const SampleOptions& options,
                           const Model& model, const Runtime& runtime) {
  if (!is_given(input)) return nullptr;
  const std::vector<StateLink> links = parse_state_links(options.state, model);
  if (links.empty()) {
    if (Samples heard = open_transducer_samples(input, options, model, runtime)) return heard;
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
