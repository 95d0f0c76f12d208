// The way back through ONNX Runtime's operators for attention.
#include "observe/gradient_rules.h"

namespace onnxq {
namespace {

using RowMatrix = Eigen::Matrix<float, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor>;

/// The rows of all sequences of a batch, one after another.
RowMatrix rows_of(const Tensor& tensor) {
  const int64_t width = tensor.shape.back();
  return Eigen::Map<const RowMatrix>(tensor.values<float>().data(),
                                     static_cast<int64_t>(tensor.size()) / width, width);
}

Tensor tensor_of_rows(const RowMatrix& rows, int64_t batch) {
  return tensor_of({batch, rows.rows() / batch, rows.cols()},
                   rows.reshaped<Eigen::RowMajor>().array());
}

Tensor negated(const Tensor& tensor) { return tensor_of(tensor.shape, -array_of(tensor)); }

/// Applies the node's rotary embedding to its queries and keys, or with `undoes` the transpose.
void turn(const BackwardStep& step, int64_t heads, bool undoes, Eigen::Ref<RowMatrix> rows) {
  if (step.node.attribute<int64_t>("do_rotary", 0) == 0) return;
  const Tensor cosines = step.input(7);
  Node node{"RotaryEmbedding",
            {},
            {"y"},
            {{"num_heads", heads},
             {"rotary_embedding_dim", 2 * cosines.shape.back()},
             {"interleaved", step.node.attribute<int64_t>("rotary_interleaved", 0)}}};
  node.domain = step.node.domain;
  const std::array inputs{tensor_of_rows(rows, step.shape(0)[0]), make_vector<int64_t>({0}),
                          cosines, undoes ? negated(step.input(8)) : step.input(8)};
  rows = rows_of(step.device.run(node, inputs, step.model.opsets).front());
}

}  // namespace

std::vector<Tensor> through_rotary(const BackwardStep& step) {
  const std::array inputs{step.gradient(), step.input(1), step.input(2), negated(step.input(3))};
  return step.node.domain.empty() ? std::vector<Tensor>()
                                  : step.device.run(step.node, inputs, step.model.opsets);
}

/// With P = softmax(S) and O = P V: dV = P^T dO, and dS = P (dP - sum(P dP)) for dP = dO V^T.
std::vector<Tensor> through_attention(const BackwardStep& step) {
  const Node& node = step.node;
  const bool is_causal = node.op == "GroupQueryAttention";
  const auto has = [&](size_t slot) { return !node.input(slot).empty(); };
  if (is_causal
          ? (has(3) && step.shape(3).at(2) > 0) || has(11) || has(14)
          : !has(2) || has(3) || has(4) || has(6) || step.shape(1) != step.shape(0) ||
                step.shape(2) != step.shape(0) || node.attribute<int64_t>("unidirectional", 0) != 0)
    return {};
  const auto heads = node.attribute<int64_t>("num_heads", 1);
  const auto key_heads = node.attribute<int64_t>("kv_num_heads", heads);
  const auto window = node.attribute<int64_t>("local_window_size", -1);
  const float cap = node.attribute("softcap", 0.0F);
  const int64_t batch = step.shape(0)[0];
  const int64_t length = step.shape(0)[1];
  const RowMatrix of_output = rows_of(step.gradient());
  const int64_t size = of_output.cols() / heads;
  float scale = node.attribute("scale", 0.0F);
  if (scale == 0) scale = 1 / std::sqrt(static_cast<float>(size));
  const size_t operands = node.input(1).empty() ? 1 : 3;
  RowMatrix packed(batch * length, (heads + 2 * key_heads) * size);
  for (int64_t slot = 0, column = 0; std::cmp_less(slot, operands);
       column += step.shape(slot++).back())
    packed.middleCols(column, step.shape(slot).back()) = rows_of(step.input(slot));
  turn(step, heads + key_heads, false, packed.leftCols((heads + key_heads) * size));
  const size_t bias_slot = is_causal ? 10 : 5;
  const RowMatrix bias = has(bias_slot) ? rows_of(step.input(bias_slot)) : RowMatrix();
  const Shape bias_shape = has(bias_slot) ? step.shape(bias_slot) : Shape();

  RowMatrix of_packed = RowMatrix::Zero(packed.rows(), packed.cols());
  for (int64_t i = 0; i < batch * heads; ++i) {
    const int64_t first = i / heads * length;
    const int64_t query = i % heads;
    const int64_t key = heads + query / (heads / key_heads);
    const auto part = [&](auto& matrix, int64_t head) {
      return matrix.block(first, head * size, length, size);
    };
    Eigen::ArrayXXf scores = scale * part(packed, key) * part(packed, query).transpose();
    if (cap > 0) scores = cap * (scores / cap).tanh();
    const Eigen::ArrayXXf slopes = scale * (1 - (cap > 0 ? 1 / (cap * cap) : 0) * scores.square());
    if (bias_shape.size() == 4 && bias_shape[2] == length && bias.cols() == length) {
      const int64_t matrix = i / heads % bias_shape[0] * bias_shape[1] + query % bias_shape[1];
      scores += bias.middleRows(matrix * length, length).transpose().array();
    }
    // Each column is one query's.
    Eigen::ArrayXXf weights = Eigen::ArrayXXf::Zero(length, length);
    for (int64_t at = 0; at < length; ++at) {
      const int64_t end = is_causal ? at + 1 : length;
      const int64_t seen = window > 0 ? std::min(window, end) : end;
      const auto own = scores.col(at).segment(end - seen, seen);
      auto shares = weights.col(at).segment(end - seen, seen);
      shares = (own - own.maxCoeff()).max(-40).exp();  // Denormal numbers would be slow.
      shares /= shares.sum();
    }
    part(of_packed, key + key_heads) += weights.matrix() * part(of_output, query);
    Eigen::ArrayXXf of_scores = part(packed, key + key_heads) * part(of_output, query).transpose();
    const Eigen::ArrayXf means = (weights * of_scores).colwise().sum();
    of_scores = weights * (of_scores.rowwise() - means.transpose()) * slopes;
    part(of_packed, query) = of_scores.matrix().transpose() * part(packed, key);
    part(of_packed, key) += of_scores.matrix() * part(packed, query);
  }
  turn(step, heads + key_heads, true, of_packed.leftCols((heads + key_heads) * size));
  std::vector<Tensor> parts;
  for (int64_t slot = 0, column = 0; std::cmp_less(slot, operands);
       column += step.shape(slot++).back())
    parts.push_back(tensor_of_rows(of_packed.middleCols(column, step.shape(slot).back()), batch));
  return parts;
}

}  // namespace onnxq
