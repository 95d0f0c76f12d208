#include "prepare/rewrite_lists.h"

#include <array>

#include "graph/edit.h"
#include "graph/schema.h"
#include "prepare/rewrites.h"

namespace onnxq {

Model apply_rewrites(Model model, std::span<const Rewrite> rewrites) {
  for (const Rewrite& rewrite : rewrites) {
    rewrite.apply(model);
    remove_dead_code(model);
    infer_types(model);
  }
  return model;
}

std::span<const Rewrite> integer_rewrites() {
  static constexpr auto kList = std::to_array<Rewrite>({
      {"pool_spatial_means", pool_spatial_means},
      {"fold_into_producers", fold_into_producers},
      {"fold_into_consumers", fold_into_consumers},
      {"separate_biases", separate_biases},
  });
  return kList;
}

std::span<const Rewrite> respelling_integer_rewrites() {
  static constexpr auto kList = std::to_array<Rewrite>({
      {"fuse_conv_gelus", fuse_conv_gelus},
      {"merge_residual_gates", merge_residual_gates},
      {"lower_gates", lower_gates},
      {"pool_spatial_means", pool_spatial_means},
      {"fold_into_producers", fold_into_producers},
      {"fold_into_consumers", fold_into_consumers},
      {"convolve_channel_maps", convolve_channel_maps},
      {"separate_biases", separate_biases},
  });
  return kList;
}

std::span<const Rewrite> convolving_integer_rewrites() {
  static constexpr auto kList = std::to_array<Rewrite>({
      {"pool_spatial_means", pool_spatial_means},
      {"fold_into_producers", fold_into_producers},
      {"convolve_upsamplers", convolve_upsamplers},
      {"fold_into_consumers", fold_into_consumers},
      {"separate_biases", separate_biases},
  });
  return kList;
}

std::span<const Rewrite> pointwise_fusion_rewrites() {
  static constexpr auto kList =
      std::to_array<Rewrite>({{"spell_out_channel_maps", spell_out_channel_maps}});
  return kList;
}

std::span<const Rewrite> every_operator_rewrites() {
  static constexpr auto kList = std::to_array<Rewrite>({
      {"raise_opset", [](Model& model) { raise_opset(model, kWideCodesOpset); }},
      {"fuse_gelus", fuse_gelus},
      {"fuse_norms", fuse_norms},
      {"bound_masks", bound_masks},
  });
  return kList;
}

std::span<const Rewrite> htp_rewrites() {
  static constexpr auto kList = std::to_array<Rewrite>({{"respell_for_htp", respell_for_htp}});
  return kList;
}

std::span<const Rewrite> webgpu_rewrites() {
  static constexpr auto kList =
      std::to_array<Rewrite>({{"state_kernel_shapes", state_kernel_shapes}});
  return kList;
}

std::span<const Rewrite> rknn_rewrites() {
  static constexpr auto kList = std::to_array<Rewrite>({
      {"respell_for_rknn", respell_for_rknn},
      {"pool_all_spatial_means", pool_all_spatial_means},
      {"convolve_global_pools", convolve_global_pools},
  });
  return kList;
}

}  // namespace onnxq
