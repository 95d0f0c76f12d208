#include "observe/gradient_rules.h"

#include "core/derived.h"
#include "core/text.h"
#include "graph/window.h"

namespace onnxq {
namespace {

using Parts = std::vector<Tensor>;

Tensor filled(const Shape& shape, float value) {
  return tensor_of(
      shape, Eigen::ArrayXf::Constant(static_cast<Eigen::Index>(*checked_size(shape)), value));
}

/// Undoes broadcasting: sums over the axes along which a tensor of `shape` was repeated.
Tensor sum_to(const BackwardStep& step, const Tensor& gradient, const Shape& shape) {
  std::vector<int64_t> axes;
  const int64_t added = gradient.rank() - std::ssize(shape);
  for (int64_t axis = 0; axis < gradient.rank(); ++axis) {
    if (gradient.shape[axis] != (axis < added ? 1 : shape[axis - added])) axes.push_back(axis);
  }
  return reshaped(axes.empty() ? gradient : step.apply("ReduceSum", {gradient, make_vector(axes)}),
                  shape);
}

/// For each input that carries a gradient, what `part` gives for its slot, less any broadcasting.
Parts for_operands(const BackwardStep& step, const std::function<Tensor(size_t)>& part) {
  Parts parts(step.node.inputs.size());
  for (size_t slot = 0; slot < parts.size(); ++slot) {
    if (step.carries(slot)) parts[slot] = sum_to(step, part(slot), step.shape(slot));
  }
  return parts;
}

Parts through_reshape(const BackwardStep& step) {
  return {reshaped(step.gradient(), step.shape(0))};
}

Parts through_sum(const BackwardStep& step) {
  return for_operands(step, [&](size_t slot) {
    return step.node.is("Sub") && slot == 1 ? step.apply("Neg", {step.gradient()})
                                            : step.gradient();
  });
}

Parts through_mul(const BackwardStep& step) {
  return for_operands(step, [&](size_t slot) {
    return step.apply("Mul", {step.gradient(), step.input(1 - slot)});
  });
}

Parts through_div(const BackwardStep& step) {
  const Tensor ratio = step.apply("Div", {step.gradient(), step.input(1)});
  return for_operands(step, [&](size_t slot) {
    return slot == 0 ? ratio : tensor_of(ratio.shape, -array_of(ratio) * array_of(step.output()));
  });
}

/// Max, Min: the gradient goes to the operand that was picked.
Parts through_extreme(const BackwardStep& step) {
  return for_operands(step, [&](size_t slot) {
    const Tensor is_picked = step.apply("Equal", {step.input(slot), step.output()});
    return step.apply("Where", {is_picked, step.gradient(), make_scalar(0.0F)});
  });
}

Parts through_relu(const BackwardStep& step) {
  return {tensor_of(step.shape(0), array_of(step.gradient()) * array_of(step.output()).sign())};
}

/// Functions whose slope spans many orders of magnitude, so that it must be exact.
Parts through_known_slope(const BackwardStep& step) {
  const Node& node = step.node;
  const Tensor input = step.input(0);
  const Tensor output = step.output();
  const auto x = array_of(input);
  const auto y = array_of(output);
  const auto times = [&](const auto& slope) -> Parts {
    const Eigen::ArrayXf product = array_of(step.gradient()) * slope;
    return {tensor_of(input.shape, product.isFinite().select(product, 0))};
  };
  if (x.size() != y.size()) return {};
  if (node.is("Sigmoid")) return times(y * (1 - y));
  if (node.is("Tanh")) return times(1 - y * y);
  if (node.is("Exp")) return times(y);
  if (node.is("Log")) return times(x.inverse());
  if (node.is("Sin")) return times(x.cos());
  if (node.is("Cos")) return times(-x.sin());
  // The rest are powers of x.
  const std::optional<float> exponent = node.is("Pow")          ? step.model.scalar(node.input(1))
                                        : node.is("Sqrt")       ? 0.5F
                                        : node.is("Reciprocal") ? -1.0F
                                                                : 1.0F;
  return exponent ? times(*exponent * y / x) : Parts();
}

/// Activation functions bend at a scale of about 1, so a small difference gives their slope.
Parts through_activation(const BackwardStep& step) {
  constexpr float kStep = 0.01F;
  std::vector<Tensor> inputs;
  inputs.reserve(step.node.inputs.size());
  for (const std::string& name : step.node.inputs)
    inputs.push_back(name.empty() ? Tensor() : step.values_of(name));
  const Tensor x = inputs[0];
  const auto at = [&](float offset) {
    inputs[0] = tensor_of(x.shape, array_of(x) + offset);
    return step.device.run(step.node, inputs, step.model.opsets).front();
  };
  const Tensor above = at(kStep);
  const Tensor below = at(-kStep);
  return {tensor_of(above.shape, array_of(step.gradient()) * (array_of(above) - array_of(below)) *
                                     (0.5F / kStep))};
}

/// Adds each gradient to the element that `source` gives for its position, unless that is negative.
void scatter(const Tensor& gradient, const auto& source, std::span<float> sums) {
  const std::span<const float> values = gradient.values<float>();
  for (size_t i = 0; i < values.size(); ++i) {
    if (const int64_t at = source(i); at >= 0 && at < std::ssize(sums)) sums[at] += values[i];
  }
}

/// Any operator that only moves values runs on their positions instead, which tells where each
/// output came from. Interpolation is taken for its nearest neighbour.
Parts through_movement(const BackwardStep& step) {
  Node node = step.node;
  if (node.is("Resize")) node.attributes.erase("antialias"), node.attributes["mode"] = "nearest";
  std::vector<Tensor> inputs;
  int64_t count = 0;
  for (size_t slot = 0; slot < node.inputs.size(); ++slot) {
    Tensor input = step.carries(slot) || node.input(slot).empty() ? Tensor() : step.input(slot);
    if (step.carries(slot)) {
      const TensorBuffer positions = allocate_tensor(DataType::float32, step.shape(slot));
      for (float& position : positions.values<float>()) position = static_cast<float>(++count);
      input = positions.tensor;
    } else if (input.type == DataType::float32 && !node.is("Resize")) {
      input = filled(input.shape, 0);
    }
    inputs.push_back(std::move(input));
  }
  if (count == 0) return {};
  const std::vector<Tensor> moved = step.device.run(node, inputs, step.model.opsets);
  const TensorBuffer sums = allocate_tensor(DataType::float32, {count});
  std::ranges::fill(sums.values<float>(), 0);
  for (size_t i = 0; i < moved.size(); ++i) {
    if (step.gradients[i].shape != moved[i].shape || !step.gradients[i].data) continue;
    const float* from = moved[i].values<float>().data();
    scatter(
        step.gradients[i], [&](size_t at) { return static_cast<int64_t>(from[at]) - 1; },
        sums.values<float>());
  }
  Parts parts(inputs.size());
  const float* next = sums.values<float>().data();
  for (size_t slot = 0; slot < inputs.size(); ++slot) {
    if (!step.carries(slot)) continue;
    parts[slot] = {DataType::float32, inputs[slot].shape, {sums.tensor.data, next}};
    next += parts[slot].size();
  }
  return parts;
}

Parts through_transpose(const BackwardStep& step) {
  const Shape order = step.node.attribute("perm", Shape());
  if (order.empty()) return {step.apply("Transpose", {step.gradient()})};
  Shape inverse(order.size());
  for (size_t axis = 0; axis < order.size(); ++axis)
    inverse.at(order[axis]) = static_cast<int64_t>(axis);
  return {step.apply("Transpose", {step.gradient()}, {{"perm", inverse}})};
}

Parts through_max_pool(const BackwardStep& step) {
  Node node = step.node;
  node.outputs.resize(2);
  node.attributes.erase("storage_order");
  const Tensor picks = step.device.run(node, std::array{step.input(0)}, step.model.opsets).back();
  const TensorBuffer sums = allocate_tensor(DataType::float32, step.shape(0));
  std::ranges::fill(sums.values<float>(), 0);
  const int64_t* from = picks.values<int64_t>().data();
  scatter(step.gradient(), [&](size_t at) { return from[at]; }, sums.values<float>());
  return {sums.tensor};
}

/// A ConvTranspose with the window of `step`'s node, and the padding that gives its input's size.
Tensor spread_back(const BackwardStep& step, const Tensor& gradient, const Tensor& weight) {
  const Shape input = step.shape(0);
  const Window window =
      window_of(step.node, input, Shape(weight.shape.begin() + 2, weight.shape.end()));
  Shape pads = window.pads_before;
  Shape uncovered;
  for (size_t axis = 0; axis < window.kernel.size(); ++axis) {
    const int64_t overhang = (gradient.shape.at(axis + 2) - 1) * window.strides[axis] +
                             window.span(axis) - pads[axis] - input[axis + 2];
    pads.push_back(std::max<int64_t>(overhang, 0));
    uncovered.push_back(std::max<int64_t>(-overhang, 0));
  }
  return step.apply("ConvTranspose", {gradient, weight},
                    {{"strides", window.strides},
                     {"dilations", window.dilations},
                     {"pads", pads},
                     {"output_padding", uncovered},
                     {"group", step.node.attribute<int64_t>("group", 1)}});
}

Parts through_conv(const BackwardStep& step) {
  return {spread_back(step, step.gradient(), step.input(1))};
}

Parts through_conv_transpose(const BackwardStep& step) {
  std::map<std::string, Attribute> attributes = step.node.attributes;
  for (const char* key : {"output_padding", "output_shape"}) attributes.erase(key);
  return {step.apply("Conv", {step.gradient(), step.input(1)}, std::move(attributes))};
}

Parts through_average_pool(const BackwardStep& step) {
  Shape kernel = step.node.attribute("kernel_shape", Shape());
  kernel.insert(kernel.begin(), {1, 1});
  Shape planes = step.gradient().shape;
  planes[0] *= std::exchange(planes.at(1), 1);
  const Tensor mean = filled(kernel, 1 / static_cast<float>(*checked_size(kernel)));
  return {reshaped(spread_back(step, reshaped(step.gradient(), planes), mean), step.shape(0))};
}

/// With the reduced axes kept, so that it broadcasts against the node's input.
Tensor with_reduced_axes(const BackwardStep& step, const Tensor& tensor) {
  Shape shape = step.shape(0);
  if (tensor.rank() == std::ssize(shape)) return tensor;
  Shape axes = step.node.attribute("axes", Shape());
  if (!step.node.input(1).empty()) axes.assign_range(step.input(1).values<int64_t>());
  for (const int64_t axis : axes) shape.at(axis < 0 ? axis + std::ssize(shape) : axis) = 1;
  return reshaped(tensor, axes.empty() ? Shape() : shape);
}

Parts through_mean_or_sum(const BackwardStep& step) {
  Tensor gradient = with_reduced_axes(step, step.gradient());
  const Shape shape = step.shape(0);
  const auto share = static_cast<float>(gradient.size()) / static_cast<float>(*checked_size(shape));
  if (!step.node.is("ReduceSum")) gradient = tensor_of(gradient.shape, array_of(gradient) * share);
  return {step.apply("Expand", {gradient, make_vector(shape)})};
}

Parts through_other_reduction(const BackwardStep& step) {
  const Tensor gradient = with_reduced_axes(step, step.gradient());
  const Tensor result = with_reduced_axes(step, step.output());
  if (step.node.is("ReduceL2")) {
    const Tensor ratio = tensor_of(result.shape, array_of(gradient) / array_of(result).max(1e-20F));
    return {step.apply("Mul", {ratio, step.input(0)})};
  }
  return {step.apply("Where",
                     {step.apply("Equal", {step.input(0), result}), gradient, make_scalar(0.0F)})};
}

Parts through_softmax(const BackwardStep& step) {
  const Tensor y = step.output();
  const Tensor& gradient = step.gradient();
  const Tensor axis = make_vector<int64_t>({step.node.attribute<int64_t>("axis", -1)});
  const bool is_log = step.node.is("LogSoftmax");
  const Tensor weighted = is_log ? gradient : tensor_of(y.shape, array_of(gradient) * array_of(y));
  const Tensor shared = step.apply(
      "Mul", {step.apply("ReduceSum", {weighted, axis}), is_log ? step.apply("Exp", {y}) : y});
  return {tensor_of(y.shape, array_of(weighted) - array_of(shared))};
}

/// For y = gain (x - mean) / deviation along rows. The norms of the RMS kind take out no mean, and
/// those with a skip input add it to x first.
Parts through_norm(const BackwardStep& step) {
  const Node& node = step.node;
  const bool has_skip = node.op.starts_with("Skip");
  const bool by_plane = node.is("InstanceNormalization");
  const Tensor x = has_skip ? step.apply("Add", {step.input(0), step.input(1)}) : step.input(0);
  Tensor gain = step.input(has_skip ? 2 : 1);
  Shape by_channel(std::max(x.rank() - 1, 1), 1);
  by_channel[0] = static_cast<int64_t>(gain.size());
  const Tensor scaled =
      step.apply("Mul", {step.gradient(), by_plane ? reshaped(gain, by_channel) : gain});
  const AxisLayout layout =
      layout_around(x.shape, by_plane ? 2 : static_cast<int>(node.attribute<int64_t>("axis", -1)));
  const auto length = static_cast<Eigen::Index>(layout.channels * layout.inner);
  const bool centres = !node.op.contains("Simplified") && !node.op.contains("RMS");
  Eigen::ArrayXf result(x.size());
  for (Eigen::Index start = 0; start < result.size(); start += length) {
    Eigen::ArrayXf row = array_of(x).segment(start, length);
    auto part = result.segment(start, length) = array_of(scaled).segment(start, length);
    if (centres) row -= row.mean(), part -= part.mean();
    const float variance = row.square().mean() + node.attribute("epsilon", 1e-5F);
    part = (part - row * ((part * row).mean() / variance)) / std::sqrt(variance);
  }
  if (has_skip && step.gradients.size() > 3 && step.gradients[3].data)
    result += array_of(step.gradients[3]);
  return Parts(has_skip ? 2 : 1, tensor_of(x.shape, result));
}

Parts through_batch_norm(const BackwardStep& step) {
  Shape by_channel(std::max(step.gradient().rank() - 1, 1), 1);
  by_channel[0] = static_cast<int64_t>(step.input(1).size());
  const float epsilon = step.node.attribute("epsilon", 1e-5F);
  const Tensor gain =
      tensor_of(by_channel, array_of(step.input(1)) / (array_of(step.input(4)) + epsilon).sqrt());
  return {step.apply("Mul", {step.gradient(), gain})};
}

Parts through_product(const BackwardStep& step) {
  const Tensor right = step.input(1);
  const Tensor& gradient = step.gradient();
  if (right.rank() < 2 || step.shape(0).size() < 2 ||
      step.node.attribute<int64_t>("transA", 0) != 0)
    return {};
  if (right.rank() == 2 && !step.carries(1) && gradient.size() > 0) {
    const int64_t outputs = gradient.shape.back();
    const Tensor rows =
        reshaped(gradient, {static_cast<int64_t>(gradient.size()) / outputs, outputs});
    const std::map<std::string, Attribute> attributes{
        {"transB", 1 - step.node.attribute<int64_t>("transB", 0)},
        {"alpha", step.node.attribute("alpha", 1.0F)}};
    if (!derivation_of(right))
      return {reshaped(step.apply("Gemm", {rows, right}, attributes), step.shape(0))};
    // A large model's weight is computed for some of its outputs at a time.
    constexpr size_t kMostComputed = 1 << 23;
    const auto all = static_cast<size_t>(outputs);
    const size_t width = std::max<size_t>(kMostComputed * all / right.size(), 1);
    const int out_axis = step.node.attribute<int64_t>("transB", 0) == 0 ? 1 : 0;
    Tensor sum = make_scalar(0.0F);
    for (size_t first = 0; first < all; first += width) {
      const size_t count = std::min(width, all - first);
      sum = step.apply("Gemm",
                       {sliced(rows, 1, first, count), sliced(right, out_axis, first, count), sum},
                       attributes);
    }
    return {reshaped(sum, step.shape(0))};
  }
  if (step.node.is("Gemm")) return {};
  return for_operands(step, [&](size_t slot) {
    return slot == 0 ? step.apply("MatMul", {gradient, transposed(right)})
                     : step.apply("MatMul", {transposed(step.input(0)), gradient});
  });
}

const std::vector<GradientRule> kGradientRules{
    {{"Cast", "CastLike", "Ceil", "DequantizeLinear", "Dropout", "Flatten", "Floor", "Identity",
      "Reshape", "Round", "Squeeze", "Unsqueeze"},
     Reads::shapes,
     through_reshape},
    {{"Add", "Sub", "Sum"}, Reads::shapes, through_sum},
    {{"Mul"}, Reads::inputs, through_mul},
    {{"Div"}, Reads::both, through_div},
    {{"Max", "Min"}, Reads::both, through_extreme},
    {{"Relu"}, Reads::output, through_relu},
    {{"Abs", "Cos", "Exp", "Log", "Neg", "Pow", "Reciprocal", "Sigmoid", "Sin", "Sqrt", "Tanh"},
     Reads::both,
     through_known_slope},
    {{"Atan", "BiasGelu", "Celu", "Clip", "Elu", "Erf", "FastGelu", "Gelu", "HardSigmoid",
      "HardSwish", "LeakyRelu", "Mish", "PRelu", "QuickGelu", "Selu", "Softplus", "Softsign",
      "Swish"},
     Reads::inputs,
     through_activation},
    {{"Concat", "DepthToSpace", "Expand", "Gather", "GatherElements", "GatherND", "Pad", "Resize",
      "ScatterElements", "ScatterND", "Slice", "SpaceToDepth", "Split", "Tile", "Trilu", "Where"},
     Reads::settings,
     through_movement},
    {{"Transpose"}, Reads::shapes, through_transpose},
    {{"MaxPool"}, Reads::inputs, through_max_pool},
    {{"AveragePool"}, Reads::shapes, through_average_pool},
    {{"GlobalAveragePool", "ReduceMean", "ReduceSum"}, Reads::settings, through_mean_or_sum},
    {{"GlobalMaxPool", "ReduceL2", "ReduceMax", "ReduceMin"}, Reads::both, through_other_reduction},
    {{"LogSoftmax", "Softmax"}, Reads::output, through_softmax},
    {{"InstanceNormalization", "LayerNormalization", "RMSNormalization",
      "SimplifiedLayerNormalization", "SkipLayerNormalization", "SkipSimplifiedLayerNormalization"},
     Reads::inputs,
     through_norm},
    {{"BatchNormalization"}, Reads::settings, through_batch_norm},
    {{"Conv"}, Reads::inputs, through_conv},
    {{"ConvTranspose"}, Reads::inputs, through_conv_transpose},
    {{"Gemm", "MatMul"}, Reads::inputs, through_product},
    {{"GroupQueryAttention", "MultiHeadAttention"}, Reads::inputs, through_attention},
    {{"RotaryEmbedding"}, Reads::settings, through_rotary},
};

}  // namespace

const Tensor& BackwardStep::gradient() const {
  if (!gradients[0].data) fail("{} has no gradient", describe(node));
  return gradients[0];
}

Shape BackwardStep::shape(size_t slot) const {
  const Recorded* recorded = lookup(tape, node.input(slot));
  return recorded ? recorded->shape : input(slot).shape;
}

Tensor BackwardStep::values_of(const std::string& name) const {
  if (const Tensor* constant = model.constant(name)) return *constant;
  const Recorded* recorded = lookup(tape, name);
  if (!recorded || recorded->values.type == DataType::undefined)
    fail("{} was not recorded", quote(name));
  return recorded->values;
}

Tensor BackwardStep::apply(std::string op, std::vector<Tensor> inputs,
                           std::map<std::string, Attribute> attributes) const {
  return device.run({std::move(op), {}, {"y"}, std::move(attributes)}, inputs, {{"", 13}}).front();
}

const GradientRule* find_gradient_rule(const Node& node) {
  const auto rule = std::ranges::find_if(kGradientRules, [&](const GradientRule& row) {
    return std::ranges::contains(row.operators, node.op);
  });
  return rule == kGradientRules.end() || !is_one_of(node.domain, {"", "com.microsoft"}) ? nullptr
                                                                                        : &*rule;
}

}  // namespace onnxq
