#include "prepare/prepare.h"

#include "graph/edit.h"
#include "graph/schema.h"
#include "prepare/rewrites.h"

namespace onnxq {

Model prepare(Model model, const Runtime& runtime) {
  remove_dead_code(model);
  raise_opset(model);
  infer_types(model);
  widen_float16(model);
  widen_stored_weights(model);
  remove_identities(model);
  if (expand_axes(model)) infer_types(model);
  fold_constants(model, runtime);
  split_sums(model);
  normalize_gemms(model);
  simplify_windows(model);
  tie_tables(model);
  fold_into_producers(model);
  remove_dead_code(model);
  infer_types(model);
  return model;
}

Model prepare_for_every_operator(Model model) {
  raise_opset(model, kWideCodesOpset);
  infer_types(model);
  fuse_gelus(model);
  fuse_norms(model);
  bound_masks(model);
  remove_dead_code(model);
  infer_types(model);
  return model;
}

Model prepare_for_pointwise_fusion(Model model) {
  spell_out_channel_maps(model);
  remove_dead_code(model);
  infer_types(model);
  return model;
}

Model prepare_for_integers(Model model, bool respelled) {
  if (respelled) lower_gates(model);
  pool_spatial_means(model);
  infer_types(model);
  fold_into_producers(model);
  fold_into_consumers(model);
  infer_types(model);
  if (respelled) convolve_channel_maps(model);
  separate_biases(model);
  remove_dead_code(model);
  infer_types(model);
  return model;
}

}  // namespace onnxq
