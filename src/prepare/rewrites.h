// The rewrites, one per file of the same name. Each records provenance and takes linear time.
#pragma once

#include "graph/model.h"
#include "runtime/runtime.h"

namespace onnxq {

/// Per-channel DequantizeLinear starts here.
constexpr int kWorkingOpset = 13;
/// And here that of 4 and 16 bits.
constexpr int kWideCodesOpset = 21;

/// Also where the type is unknown, as after an operator that ONNX has no schema for.
inline bool may_be_float32(const Model& model, const std::string& name) {
  const DataType type = model.type_of(name).element;
  return type == DataType::float32 || type == DataType::undefined;
}

/// Respells the operators of an older opset for `opset`, which is one of those two.
void raise_opset(Model& model, int opset = kWorkingOpset);

/// The part of that for ImageScaler, Crop and the other operators that ONNX no longer has.
void replace_retired_operators(Model& model);

/// Gives Resize and Pad a value for every axis, in place of a list of axes. Returns whether any had
/// one.
bool expand_axes(Model& model);

/// Turns the bfloat16 constants that are only ever cast to float32 into float32 ones.
void widen_stored_weights(Model& model);

/// Computes in float32 what was `half`, which is float16 or bfloat16. Inputs and outputs keep
/// their types, behind Casts.
void widen_floats(Model& model, DataType half);

/// Evaluates what depends only on constants and static shapes, unless the result is larger.
void fold_constants(Model& model, const Runtime& runtime);

/// Removes Identity, inference-time Dropout, and Casts, Transposes and factors that change nothing.
void remove_identities(Model& model);

/// Sum has no integer kernel; Add has.
void split_sums(Model& model);

/// Leaves each Gemm with alpha = beta = 1 and a bias that is a constant vector, or none.
void normalize_gemms(Model& model);

/// Moves zero padding into the Conv that follows, and drops pool dilations of 1.
void simplify_windows(Model& model);

/// Folds BatchNormalization and constant Mul, Add, Sub and Div into the layer before them.
void fold_into_producers(Model& model);

/// Replaces each spelling of GELU, LayerNorm and L2 normalization by the one operator, for targets
/// that would otherwise round at every step of it. Needs opset 20.
void fuse_gelus(Model& model);
void fuse_norms(Model& model);
/// Only LayerNorm, whose squares would leave the range of float16.
void fuse_layer_norms(Model& model);

/// The same for RMSNorm, for which it raises the opset to 23.
void fuse_rms_norms(Model& model);

/// Enough to silence an attention score, and small enough for a range of codes.
constexpr float kMaskMagnitude = 1000;

/// Gives that magnitude to the constants, such as -3.4e38, by which masks silence attention scores.
/// Only a row whose scores are all masked, or hundreds apart, then gets other probabilities.
void bound_masks(Model& model);

/// Spells pools, products and flattening as DNNLibrary's converter needs them. Needs the inputs'
/// sizes.
void respell_for_onnx2daq(Model& model);

/// Spells operators that Qualcomm's HTP lacks, such as Selu and Tan, with some that it has.
void respell_for_htp(Model& model);

/// Spells a model so that rknn-toolkit2 reads it, and fuses its activations. That takes an opset
/// of 19 at most, which the result allows unless another operator needs a later one.
void respell_for_rknn(Model& model);

/// Turns GlobalAveragePool into depthwise Convs, whose outputs get ranges of their own. Needs the
/// inputs' sizes.
void convolve_global_pools(Model& model);

// The rest apply only between layers, and only above `--effort plain`.

/// Folds the same operators into the Conv or Gemm after them.
void fold_into_consumers(Model& model);

/// Turns the exact GELU of a 2-D Conv into one operator, and so raises such a model to opset 20.
/// The runtime fuses the spelled-out one in a float model, but not after a DequantizeLinear.
void fuse_conv_gelus(Model& model);

/// Spells x + x * g as x * (g + 1), for a gate with one value for each channel.
void merge_residual_gates(Model& model);

/// Spells hard-swish, hard-sigmoid and SiLU with operators that have integer kernels.
void lower_gates(Model& model);

/// ReduceMean has no integer kernel; GlobalAveragePool has.
void pool_spatial_means(Model& model);
/// Not only between layers.
void pool_all_spatial_means(Model& model);

/// Turns the per-channel factors and shifts that could not be folded into depthwise Convs.
void convolve_channel_maps(Model& model);

/// The reverse: turns such Convs into Mul and Add.
void spell_out_channel_maps(Model& model);

/// Gives each Conv its `kernel_shape`. Without it, onnxruntime-web's JavaScript backend has no
/// defaults for the other attributes.
void state_kernel_shapes(Model& model);

/// Writes a ConvTranspose whose stride is its kernel's size as a Conv and a DepthToSpace.
void convolve_upsamplers(Model& model);

/// Gives each Conv and Gemm a bias of its own, to be corrected later.
void separate_biases(Model& model);

/// Notes each weight that is the transpose of an embedding table, as PyTorch's exporter writes a
/// language model's head, so that the two can be stored once.
void tie_tables(Model& model);

}  // namespace onnxq
