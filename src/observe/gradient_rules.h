// Each operator's way back, as a table. The gradients only weigh noise, so a rule may be rough.
#pragma once

#include "observe/backward.h"

namespace onnxq {

/// A Resize's further inputs are floats, but say where to read rather than what.
inline bool is_data(const Node& node, size_t slot) { return slot == 0 || !node.is("Resize"); }

/// One node on the way back.
struct BackwardStep {
  const Device& device;
  const Model& model;
  const NameSet& carriers;
  const Tape& tape;
  const Node& node;
  std::vector<Tensor> gradients;  ///< By output; of undefined type where there is none.

  bool carries(size_t slot) const {
    return is_data(node, slot) && carriers.contains(node.input(slot));
  }
  /// These throw if the tape lacks what is asked for.
  const Tensor& gradient() const;
  Shape shape(size_t slot) const;
  Tensor input(size_t slot) const { return values_of(node.input(slot)); }
  Tensor output() const { return values_of(node.output()); }
  Tensor values_of(const std::string& name) const;

  /// The first output of one of ONNX's own operators.
  Tensor apply(std::string op, std::vector<Tensor> inputs,
               std::map<std::string, Attribute> attributes = {}) const;
};

/// The values that a rule needs. Settings are the inputs that carry no gradient, such as indices.
enum class Reads { shapes, settings, inputs, output, both };

struct GradientRule {
  std::vector<std::string_view> operators;
  Reads reads;
  /// The gradients of the first inputs. One of undefined type is left to the caller.
  std::vector<Tensor> (*apply)(const BackwardStep&);
};

const GradientRule* find_gradient_rule(const Node& node);

/// For GroupQueryAttention with an empty cache, MultiHeadAttention with as many keys as queries,
/// and ONNX Runtime's RotaryEmbedding.
std::vector<Tensor> through_attention(const BackwardStep& step);
std::vector<Tensor> through_rotary(const BackwardStep& step);

inline Eigen::Map<const Eigen::ArrayXf> array_of(const Tensor& tensor) {
  return {tensor.values<float>().data(), static_cast<Eigen::Index>(tensor.size())};
}

/// `values` is an Eigen expression with the elements in order.
Tensor tensor_of(const Shape& shape, const auto& values) {
  const TensorBuffer buffer = allocate_tensor(DataType::float32, shape);
  Eigen::Map<Eigen::ArrayXf>(buffer.values<float>().data(), values.size()) = values;
  return buffer.tensor;
}

}  // namespace onnxq
