#include "fuse/fuse_encoder.h"

#include "data/sequence_inputs.h"
#include "fuse/passes.h"
#include "graph/edit.h"
#include "graph/schema.h"
#include "prepare/rewrites.h"
#include "runtime/sample_loop.h"

namespace onnxq {
namespace {

bool reads_only_text(const InputSpecs& inputs) {
  const InputSpec* tokens = find_role(inputs, InputRole::tokens);
  const std::vector<std::string> fillable = fillable_names(inputs);
  return tokens && tokens->shape && tokens->shape->size() == 2 &&
         std::ranges::all_of(inputs, [&](const InputSpec& input) {
           return &input == tokens || input.has_default ||
                  std::ranges::contains(fillable, input.name);
         });
}

std::vector<Trial> choose_trials(const InputSpecs& inputs, const Samples& samples) {
  if (reads_only_text(inputs)) {
    std::vector<Trial> trials{{2, 7, 0, Padding::right}, {3, 5, 0, Padding::left}, {1, 11}};
    const Shape& fixed = *find_role(inputs, InputRole::tokens)->shape;
    for (Trial& trial : trials) {
      if (fixed[0] > 0) trial.batch = fixed[0];
      if (fixed[1] > 0) trial.length = fixed[1];
    }
    return trials;
  }
  if (!samples) return {{.given = draw_sample(inputs)}};
  return {{.given = samples->load(0)}, {.given = samples->load(samples->size() - 1)}};
}

}  // namespace

Fusion fuse_encoder(const Runtime& runtime, const Model& given, const Samples& samples,
                    const FusionOptions& options) {
  const InputSpecs inputs = input_specs(given);
  const NameSet signals = find_signals(given, inputs);
  if (find_attention(given, Index(given.graph), inputs, signals).empty()) return {};
  try {
    Model model = given;
    raise_opset(model, kWideCodesOpset);
    const Index index(model.graph);
    const std::vector<AttentionSite> sites = find_attention(model, index, inputs, signals);
    std::vector<Tape> tapes;
    std::vector<TrialResult> wanted;
    {
      const auto [shapes, values] = tensors_to_trace(model, sites, signals);
      const Recorder recorder(runtime, model, shapes, values);
      for (const Trial& trial : choose_trials(inputs, samples)) {
        wanted.push_back(keep_result(
            model, trial, recorder.run(make_trial(inputs, trial), tapes.emplace_back())));
      }
    }
    std::vector<EncoderAttention> found;
    Fusion result;
    for (const AttentionSite& site : sites) {
      try {
        if (options.is_kept && std::ranges::any_of(std::array{site.scores, site.core, site.mix},
                                                   [&](auto* n) { return options.is_kept(*n); }))
          continue;
        found.push_back(read_encoder_attention(model, index, signals, tapes, site));
      } catch (const Error& error) {
        result.obstacle = error.what();
      }
    }
    if (found.empty()) return result;
    Model& fused = result.model.emplace(write_encoder_attention(model, found, options));
    fuse_layer_norms(fused);
    remove_dead_code(fused);
    infer_types(fused);
    if (const std::string difference = find_difference(runtime, fused, wanted); !difference.empty())
      fail("with MultiHeadAttention, {}", difference);
    return result;
  } catch (const Error& error) {
    return {.obstacle = error.what()};
  }
}

}  // namespace onnxq
