// Rewrites as values, so that a target can list those that it wants.
#pragma once

#include <span>
#include <string_view>

namespace onnxq {

struct Model;

/// One of those in `rewrites.h`, or any other function that keeps what a model computes.
struct Rewrite {
  std::string_view name;
  void (*apply)(Model&) = nullptr;
};

/// Applies each in turn to a prepared model. After each, dead code is removed and the types are
/// inferred, so a list may have any order.
Model apply_rewrites(Model model, std::span<const Rewrite> rewrites);

/// These make integer regions long and unbroken.
std::span<const Rewrite> integer_rewrites();

/// The same for ONNX Runtime, which has few integer kernels: operators are respelled with those.
std::span<const Rewrite> respelling_integer_rewrites();

/// The same for OpenVINO, whose ConvTranspose is slow and fuses with nothing.
std::span<const Rewrite> convolving_integer_rewrites();

/// For an equalized model, on runtimes that fuse float arithmetic into the layer before it.
std::span<const Rewrite> pointwise_fusion_rewrites();

/// For a plan that rounds the output of every operator.
std::span<const Rewrite> every_operator_rewrites();

/// What Qualcomm's HTP, Rockchip's toolkit and WebGPU need at any effort.
std::span<const Rewrite> htp_rewrites();
std::span<const Rewrite> rknn_rewrites();
std::span<const Rewrite> webgpu_rewrites();

}  // namespace onnxq
