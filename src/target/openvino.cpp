// Intel OpenVINO. It fuses activation functions and Mul into the layer before them, in float.
#include "target/targets.h"

namespace onnxq {
namespace {

/// The table is from a CPU with AVX2 alone, but most that run OpenVINO have VNNI. That halves the
/// price of an integer multiply-add beside a float one, as ONNX Runtime's two tables show. It also
/// gives matrix products an integer kernel as fast as a Conv's, which AVX2 lacks.
Costs openvino_costs() {
  std::vector<WorkCost> rows{
#include "target/openvino_costs.inc"
  };
  const auto price_of = [&](Work work) -> Price& {
    return std::ranges::find_if(
               rows,
               [&](const WorkCost& row) { return row.work == work && row.form == Form::integer; })
        ->price;
  };
  price_of(Work::product).product = price_of(Work::dense).product;
  for (WorkCost& row : rows) row.price.product /= row.form == Form::integer ? 2 : 1;
  return measured_costs(std::move(rows));
}

}  // namespace

Target openvino_target() {
  using enum DataType;
  return {.name = TargetName::openvino,
          .kernels = {{Form::integer, {"Conv", "ConvTranspose", "Gemm", "MatMul"}},
                      {Form::integer, {"Add", "AveragePool", "Concat", "GlobalAveragePool"}},
                      code_moving_kernels()},
          .costs = openvino_costs(),
          .rewrites = convolving_integer_rewrites(),
          .activation_types = {uint8, int8},
          .weight_types = {int8, uint8},
          .saturates = true,
          .shares_concat_scale = true};
}

}  // namespace onnxq
