// What kernels cost, by which onnxq estimates a model's speed without running it.
#pragma once

#include <vector>

#include "graph/layer.h"
#include "target/form.h"

namespace onnxq {

/// The kinds of work that differ in cost. Convs whose channels do not suit the fast kernels are
/// "unaligned", and a stem is one with fewer than four input channels.
enum class Work {
  dense,
  dense_unaligned,
  stem,
  depthwise,
  depthwise_unaligned,
  transposed,
  /// A matrix product with its bias, and with the rounding of its input.
  product,
  multiply,
  /// The Sigmoid or the Mul of x * sigmoid(x), which are one kernel in float.
  swish,
  binary,
  broadcast,
  function,
  pool,
  copy,
  /// Quantizing or dequantizing an image, with the change of layout that comes with it.
  conversion,
};

constexpr auto choices(Work /*tag*/) {
  using enum Work;
  return std::to_array<Choice<Work>>({{"dense", dense},
                                      {"dense_unaligned", dense_unaligned},
                                      {"stem", stem},
                                      {"depthwise", depthwise},
                                      {"depthwise_unaligned", depthwise_unaligned},
                                      {"transposed", transposed},
                                      {"product", product},
                                      {"multiply", multiply},
                                      {"swish", swish},
                                      {"binary", binary},
                                      {"broadcast", broadcast},
                                      {"function", function},
                                      {"pool", pool},
                                      {"copy", copy},
                                      {"conversion", conversion}});
}

Work work_of_conv(const Layer& layer);

/// How much of one kind of work a node does.
struct Load {
  Work work = Work::function;
  double products = 0;  ///< Multiply-adds.
  double elements = 0;  ///< Of its output.
  double weights = 0;   ///< Reading them is most of a product with few rows.
  double calls = 1;
};

/// Nanoseconds for each.
struct Price {
  double product = 0;
  double element = 0;
  double call = 0;
  double weight = 0;
};

struct WorkCost {
  Work work = Work::dense;
  Form form = Form::floating;
  Price price;
};

struct Costs {
  /// Each kind of work has a row for `Form::floating`, which serves for the forms that have none.
  std::vector<WorkCost> rows;
  bool is_measured = false;
  /// A float Conv adds a skip connection and applies a simple activation as it writes its output.
  bool joins_float_convs = false;
  /// The form in which the target would run a model that is not quantized to gain time.
  Form reference = Form::floating;

  double time(const Load& load, Form form) const;
};

/// What `onnxq costs` measured on a CPU.
Costs measured_costs(std::vector<WorkCost> rows);

/// For hardware that was not measured: the `fast` forms take half the time, and conversions none.
Costs nominal_costs(const std::vector<Form>& fast);

/// Adds rows by which `form` takes `factor` times as long as float does, in every kind of work.
void add_nominal_rows(Costs& costs, Form form, double factor, double conversion_factor);

/// The costs on a machine whose kernels for codes are `factor` times as slow.
Costs with_slower_integers(Costs costs, double factor);

}  // namespace onnxq
