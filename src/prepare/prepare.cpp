#include "prepare/prepare.h"

#include "graph/edit.h"
#include "graph/schema.h"
#include "prepare/rewrite_lists.h"
#include "prepare/rewrites.h"

namespace onnxq {

Model prepare(Model model, const Runtime& runtime) {
  remove_dead_code(model);
  raise_opset(model);
  infer_types(model);
  widen_floats(model, DataType::float16);
  widen_stored_weights(model);
  remove_identities(model);
  if (expand_axes(model)) infer_types(model);
  fold_constants(model, runtime);
  split_sums(model);
  normalize_gemms(model);
  simplify_windows(model);
  remove_dead_code(model);
  tie_tables(model);
  fold_into_producers(model);
  remove_dead_code(model);
  infer_types(model);
  return model;
}

Model prepare_for_every_operator(Model model) {
  return apply_rewrites(std::move(model), every_operator_rewrites());
}

}  // namespace onnxq
