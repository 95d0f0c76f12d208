#include "request/fusion.h"

#include "data/sequence_inputs.h"
#include "fuse/fuse_encoder.h"
#include "runtime/sample_loop.h"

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
  // A CPU has no float16 kernels, so such a model is for some other machine.
  const bool is_for_target = scheme.form != Form::half || scheme.target.prefers_float16;
  return options.bundle == Bundle::genai ||
         (options.effort != Effort::plain && !scheme.is_calibrated() && is_for_target &&
          scheme.fold_at_load);
}

}  // namespace

void check_genai_request(const QuantizeOptions& options, const Scheme& scheme) {
  if (options.bundle != Bundle::genai) return;
  if (!scheme.target.has_contrib_operators) {
    fail_usage("--bundle genai is for ONNX Runtime, and --target {} is not; drop one",
               choice_name(scheme.target.name));
  }
  if (scheme.target.attention.needs_float16 && options.scheme.float_type == FloatType::float32) {
    fail_usage(
        "--bundle genai needs GroupQueryAttention, which --target {} has only in float16; "
        "drop --float-type float32",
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
  const Target& target = constraints.scheme.target;
  const FusionOptions wanted{
      constraints.owns_cache, is_kept,
      target.prefers_float16 && options.scheme.float_type != FloatType::float32, target.attention};
  // A GPU rounds its products too coarsely to show that two graphs are the same.
  Runtime on_cpu = job.runtime;
  on_cpu.provider.clear();
  const bool has_cache = find_role(input_specs(prepared), InputRole::cache) != nullptr;
  Fusion fusion;
  if (has_cache && target.attention.needs_float16 && !wanted.is_for_float16) {
    fusion.obstacle = "the target has GroupQueryAttention only in float16";
  } else if (has_cache) {
    fusion = fuse_decoder(on_cpu, prepared, wanted);
  } else if (target.fuses_encoders) {
    fusion =
        fuse_encoder(on_cpu, prepared, request.samples ? request.samples : request.eval, wanted);
  }
  request.is_fused = fusion.model.has_value();
  const char* kind = has_cache ? "decoder" : "encoder";
  if (!fusion.obstacle.empty()) {
    job.note(fmt::format("the {}'s {} left as exported, and slower: {}", kind,
                         !fusion.model ? "attention is"
                         : has_cache   ? "rotary embeddings are"
                                       : "attention is partly",
                         fusion.obstacle));
  }
  if (!fusion.model) return prepared;
  job.note(fmt::format("fused the {}'s attention and norms: {} nodes are now {}", kind,
                       prepared.graph.nodes.size(), fusion.model->graph.nodes.size()));
  return *std::move(fusion.model);
}

}  // namespace onnxq
