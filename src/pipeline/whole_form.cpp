#include "pipeline/whole_form.h"

#include <absl/strings/numbers.h>
#include <absl/strings/str_split.h>

#include "pipeline/flags_of.h"
#include "task/infer.h"

namespace onnxq {
namespace {

/// ONNX Runtime's kernels take 8-bit blocks from 1.23 on.
bool runs_byte_blocks(const Runtime& runtime) {
  const std::vector<std::string> parts = absl::StrSplit(runtime.version, '.');
  int minor = 0;
  return parts.size() > 1 && absl::SimpleAtoi(parts[1], &minor) && (parts[0] != "1" || minor >= 23);
}

}  // namespace

bool asks_for_integers(const QuantizeOptions& options) {
  // These say what runs the model or what to leave alone, and nothing about the rest.
  SchemeOptions form = options.scheme;
  form.target = SchemeOptions().target;
  form.keep_fp32.clear();
  form.exclude_nodes.clear();
  return options.prefer == Preference::integers || !flags_of(form).empty() || options.method || options.percentile != kDefaultPercentile;
}

std::string choose_whole_form(const QuantizeOptions& options, const Overrides& overrides, const Model& model, const Runtime& runtime, Scheme& scheme) {
  if (overrides.replay && overrides.replay->chosen_form) {
    scheme = with_weights_only(std::move(scheme), form_of(*overrides.replay->chosen_form));
    return "the run that saved the overrides chose it";
  }
  const bool is_decoder = std::ranges::any_of(model.graph.inputs, is_cache, &Port::name) || std::ranges::any_of(model.graph.outputs, is_cache, &Port::name);
  if (!is_decoder || asks_for_integers(options) || options.effort == Effort::plain || options.tune || !options.stats.empty() || !scheme.target.has_integer_operators)
    return "";
  scheme = with_weights_only(std::move(scheme), runs_byte_blocks(runtime) ? Form::blocks8 : Form::stored);
  return "a decoder's activations have outliers that one 8-bit range for each tensor cannot hold";
}

}  // namespace onnxq
