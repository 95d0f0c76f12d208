// Where onnxq does its own arithmetic: the products and factorizations of fitting, and the single
// operators of the backward pass. It is apart from the provider that a result is verified on.
#pragma once

#include <Eigen/Core>

#include "graph/model.h"
#include "runtime/runtime.h"

namespace onnxq {

using MatrixView = Eigen::Ref<const Eigen::MatrixXf>;

/// Calls may come from several threads at once. A GPU would be another class like `cpu_device`'s.
class Device {
 public:
  virtual ~Device() = default;

  /// The outputs of one operator of these `opsets`. `inputs` go by slot, and an omitted one has an
  /// undefined type. Throws `RuntimeFailure` if they do not suit it.
  virtual std::vector<Tensor> run(const Node& node, std::span<const Tensor> inputs,
                                  const std::map<std::string, int>& opsets) const = 0;

  /// a b, or with `transposes_a` a^T b.
  virtual Eigen::MatrixXf product(const MatrixView& a, const MatrixView& b,
                                  bool transposes_a) const = 0;

  /// The lower triangle L with L L^T = `matrix`. Nothing if that is not positive definite.
  virtual std::optional<Eigen::MatrixXd> cholesky(const Eigen::MatrixXd& matrix) const = 0;
};

/// By ONNX Runtime's CPU kernels, which use this CPU's widest instructions.
std::shared_ptr<const Device> cpu_device(const Runtime& runtime);

}  // namespace onnxq
