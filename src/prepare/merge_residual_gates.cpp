// x + x * g = x * (g + 1), where g has one value for each channel, as after the squeeze and
// excitation in PaddleOCR's detectors. That is one pass over the whole tensor, and not two.
#include "graph/edit.h"
#include "match/rule.h"
#include "prepare/rewrites.h"

namespace onnxq {

void merge_residual_gates(Model& model) {
  using namespace match;
  const auto is_by_channel = [&](const Match& found) {
    const ValueType gate = model.type_of(found["g"]);
    return gate.element == DataType::float32 && gate.shape && gate.shape->size() == 4 &&
           (*gate.shape)[2] == 1 && (*gate.shape)[3] == 1;
  };
  const auto merge = [](Edit& edit) {
    const std::string one = add_constant(edit.model, "gate_constant", "", make_scalar(1.0F));
    edit.add("Mul", {edit["x"], edit.add("Add", {edit["g"], one})});
  };
  apply_rules(model,
              {{op("Add", {any("x"), op("Mul", {any("x"), any("g")})}), is_by_channel, merge}});
}

}  // namespace onnxq
