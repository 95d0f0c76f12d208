#include "fuse/fuse_decoder.h"

#include "data/generation_rules.h"
#include "data/sequence_inputs.h"
#include "fuse/passes.h"
#include "graph/edit.h"
#include "graph/schema.h"
#include "prepare/rewrites.h"
#include "runtime/sample_loop.h"

namespace onnxq {
namespace {

bool has_rotary(const AttentionSite& site) { return site.rotary.has_value(); }

/// Reads the sites' settings, and returns what a fused model must give.
std::vector<TrialResult> study_attention(const Runtime& runtime, const Model& model,
                                         const FusionOptions& options, const NameSet& signals,
                                         std::vector<AttentionSite>& sites) {
  // A longer trial's cache would take gigabytes.
  constexpr int64_t kLongestTrial = 8200;
  const std::optional<int64_t> context = context_length(model);
  const int64_t reach = longest_reach(model, sites, signals, context.value_or(INT32_MAX));
  if (reach > kLongestTrial) fail("its masks change after {} tokens, too many to check", reach);
  NameSet wanted;
  NameSet masks;
  for (const AttentionSite& site : sites) {
    wanted.merge(tensors_to_read(site));
    masks.insert(site.masked());
  }
  const InputSpecs inputs = input_specs(model);
  const Recorder recorder(runtime, model, wanted, wanted);
  std::vector<TrialResult> results;
  const auto run = [&](const Trial& trial, const NameSet& recorded) {
    Tape tape;
    results.push_back(
        keep_result(model, trial, recorder.run(make_trial(inputs, trial), tape, &recorded)));
    return tape;
  };
  const Tape short_run = run(kShortTrial, wanted);
  const Tape long_run = run({.length = 2, .past = std::max<int64_t>(reach - 2, 8)}, masks);
  for (AttentionSite& site : sites) {
    read_settings(model, inputs, short_run, site);
    read_window(long_run, site);
    if (site.softcap != 0 && options.limits.ignores_softcap)
      fail("it limits its scores by a Tanh, and the target's GroupQueryAttention does not");
  }
  // The kernel takes several new tokens after a cache only for one sequence at a time.
  std::vector<Trial> trials{{2, 5, 0, Padding::right}};
  if (options.shares_buffer) {
    trials.push_back({2, 1, 6});
  } else {
    trials.insert(trials.end(), {{2, 6, 0, Padding::left}, {2, 1, 6, Padding::left}});
  }
  for (const Trial& trial : trials) run(fit_trial(inputs, trial), {});
  if (std::ranges::none_of(sites, has_rotary)) return results;
  Trial far = kShortTrial;
  far.position_offset =
      std::max<int64_t>(context.value_or(kLongestTrial) - far.past - far.length, 0);
  Tape far_run;
  recorder.run(make_trial(inputs, far), far_run);
  for (AttentionSite& site : sites) {
    if (!keeps_frequencies(far_run, far.position_offset, site)) site.rotary.reset();
  }
  return results;
}

Model fuse_all(const Runtime& runtime, const Model& model, std::span<const AttentionSite> sites,
               const FusionOptions& options) {
  Model fused = write_attention(model, sites, options);
  tidy_reshapes(fused, runtime);
  pack_projections(fused, options.is_kept);
  fuse_rms_norms(fused);
  if (options.is_for_float16) fuse_layer_norms(fused);
  fuse_skips(fused);
  remove_dead_code(fused);
  infer_types(fused);
  return fused;
}

}  // namespace

std::optional<int64_t> context_length(const Model& model) {
  const size_t length = read_free_text(model.file).most_tokens;
  return length == SIZE_MAX ? std::nullopt : std::optional<int64_t>(length);
}

Fusion fuse_decoder(const Runtime& runtime, const Model& given, const FusionOptions& options) {
  using enum InputRole;
  const InputSpecs inputs = input_specs(given);
  const auto is_fused = [](const Node& node) { return node.op == "GroupQueryAttention"; };
  if (!find_role(inputs, cache) || find_role(inputs, cache_switch) || follows_encoder(inputs) ||
      std::ranges::any_of(given.graph.nodes, is_fused))
    return {};
  Fusion result;
  try {
    if (!find_role(inputs, mask) || fillable_names(inputs).empty())
      fail("it lacks an `attention_mask`, or has an input of unknown meaning");
    Model model = given;
    raise_opset(model, kWideCodesOpset);
    const Index index(model.graph);
    const NameSet signals = find_signals(model, inputs);
    std::vector<AttentionSite> sites = find_attention(model, index, inputs, signals);
    if (sites.empty()) fail("no Softmax weighs a cache that a Concat extends");
    const std::vector<TrialResult> wanted =
        study_attention(runtime, model, options, signals, sites);
    if (std::ranges::any_of(sites,
                            [](const auto& site) { return site.key.cosine && !site.rotary; }))
      result.obstacle = "they do not turn each pair of channels at one fixed frequency";
    // A second try leaves the rotary embeddings as they are.
    while (true) {
      std::string difference;
      try {
        result.model = fuse_all(runtime, model, sites, options);
        difference = find_difference(runtime, *result.model, wanted);
      } catch (const RuntimeFailure& failure) {
        difference = "the runtime refuses it: " + failure.cause().reason;
      }
      if (difference.empty()) break;
      if (std::ranges::none_of(sites, has_rotary)) fail("with GroupQueryAttention, {}", difference);
      result.obstacle = "with RotaryEmbedding, " + difference;
      for (AttentionSite& site : sites) site.rotary.reset();
    }
  } catch (const Error& error) {
    result = {.obstacle = error.what()};
  }
  return result;
}

}  // namespace onnxq
