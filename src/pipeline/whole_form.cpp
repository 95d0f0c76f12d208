#include "pipeline/whole_form.h"

#include "pipeline/scheme.h"
#include "task/infer.h"

namespace onnxq {

bool asks_for_integers(const QuantizeOptions& options) {
  return options.prefer == Preference::integers || names_a_form(options.scheme) || options.method ||
         options.percentile != kDefaultPercentile;
}

std::string choose_whole_form(const QuantizeOptions& options, const Overrides& overrides,
                              const Model& model, const Runtime& runtime, Scheme& scheme) {
  if (overrides.replay && overrides.replay->chosen_form) {
    scheme = with_weights_only(std::move(scheme), form_of(*overrides.replay->chosen_form));
    return "the run that saved the overrides chose it";
  }
  const bool is_decoder = std::ranges::any_of(model.graph.inputs, is_cache, &Port::name) ||
                          std::ranges::any_of(model.graph.outputs, is_cache, &Port::name);
  if (!is_decoder || asks_for_integers(options) || options.effort == Effort::plain ||
      options.tune || !options.stats.empty() || !has_form(scheme.target, Form::dynamic) ||
      scheme.form == Form::floating)
    return "";
  // ONNX Runtime's kernels take 8-bit blocks from 1.23 on.
  const bool has_byte_blocks = has_form(scheme.target, Form::blocks8) && runtime.is_at_least(23);
  scheme = with_weights_only(std::move(scheme), has_byte_blocks ? Form::blocks8 : Form::stored);
  return "a decoder's activations have outliers that one 8-bit range for each tensor cannot hold";
}

}  // namespace onnxq
