// What kernels cost, by which onnxq estimates a model's speed without running it.
#pragma once

#include <cstddef>
#include <vector>

namespace onnxq {

/// The kinds of work that differ in cost. Layers whose channels do not suit the fast kernels are
/// "unaligned", and a stem is a Conv with fewer than four input channels.
enum class Work {
  dense,
  dense_unaligned,
  stem,
  depthwise,
  depthwise_unaligned,
  multiply,
  /// The Sigmoid or the Mul of x * sigmoid(x), which are one kernel in float.
  swish,
  binary,
  broadcast,
  function,
  pool,
  copy,
  /// Quantizing or dequantizing a tensor, with the change of layout that comes with it.
  conversion,
};

/// Nanoseconds for each multiply-add, each output element and each call.
struct Price {
  double product = 0;
  double element = 0;
  double call = 0;

  double of(double products, double elements) const {
    return product * products + element * elements + call;
  }
};

struct WorkCost {
  Work work = Work::dense;
  Price in_float;
  Price in_integers;
};

struct Costs {
  std::vector<WorkCost> rows;  ///< One for each kind of work.
  /// Only measured costs may take a layer out of integers for the sake of speed.
  bool is_measured = false;

  const WorkCost& of(Work work) const;
};

/// What `./dev bench kernels` measured in ONNX Runtime: on x86 without and with VNNI, and in
/// WebAssembly.
Costs avx2_costs();
Costs vnni_costs();
Costs wasm_costs();

/// For hardware that was not measured: integers take half the time, and a conversion this share of
/// its time on a CPU.
Costs estimated_costs(double conversions = 0);

/// The costs on a machine whose integer kernels are `factor` times as slow.
Costs with_slower_integers(Costs costs, double factor);

}  // namespace onnxq
