#include "request/fusion.h"

#include "fuse/fuse_decoder.h"

namespace onnxq {
namespace {

/// The first ONNX Runtime with RMSNormalization, and with a mask for GroupQueryAttention.
constexpr int kFusingRuntime = 23;

/// Calibrated and dequantizing forms are asked for by those who want ONNX's own operators.
bool wants_fusion(const Job& job, const QuantizeOptions& options, const Request& request) {
  if (const std::optional<Replay>& replay = request.overrides.replay) return replay->is_fused;
  const Scheme& scheme = request.constraints.scheme;
  if (options.scheme.no_fusion || !scheme.target.fuses_decoders ||
      !job.runtime.is_at_least(kFusingRuntime))
    return false;
  return options.bundle == Bundle::genai ||
         (options.effort != Effort::plain && !scheme.is_calibrated() && scheme.form != Form::half &&
          scheme.fold_at_load);
}

}  // namespace

void check_genai_request(const QuantizeOptions& options, const Scheme& scheme) {
  if (options.bundle != Bundle::genai) return;
  if (!scheme.target.has_contrib_operators) {
    fail_usage("--bundle genai is for ONNX Runtime, and --target {} is not; drop one",
               choice_name(scheme.target.name));
  }
}

Model fuse_if_wanted(const Job& job, const QuantizeOptions& options, Request& request,
                     Model prepared) {
  if (!wants_fusion(job, options, request)) return prepared;
  const Constraints& constraints = request.constraints;
  const auto is_kept = [&](const Node& node) {
    return constraints.scheme.selection.refusal(node) ||
           (!constraints.replay && (constraints.nodes.contains(user_name(node)) ||
                                    constraints.scheme.overrides.contains(node.input(1))));
  };
  Fusion fusion = fuse_decoder(job.runtime, prepared, {constraints.owns_cache, is_kept});
  request.is_fused = fusion.model.has_value();
  if (!fusion.obstacle.empty()) {
    job.note(fmt::format("the decoder's {} left as exported, and slower: {}",
                         fusion.model ? "rotary embeddings are" : "attention is", fusion.obstacle));
  }
  if (!fusion.model) return prepared;
  job.note(fmt::format("fused the decoder's attention and norms: {} nodes are now {}",
                       prepared.graph.nodes.size(), fusion.model->graph.nodes.size()));
  return *std::move(fusion.model);
}

}  // namespace onnxq
