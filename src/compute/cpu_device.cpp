#include <fmt/ranges.h>

#include <Eigen/Cholesky>
#include <mutex>

#include "compute/device.h"
#include "runtime/session.h"

namespace onnxq {
namespace {

/// Text that is the same only where one session serves both calls.
std::string signature_of(const Node& node, std::span<const Tensor> inputs, int opset) {
  std::string key = fmt::format("{} {} {} {}", node.domain, node.op, opset, node.outputs.size());
  for (const Tensor& input : inputs) key += fmt::format(" {}", static_cast<int>(input.type));
  for (const auto& attribute : node.attributes) {
    const auto append = [&](const auto& value) {
      if constexpr (fmt::formattable<decltype(value)>)
        key += fmt::format(" {}={}", attribute.first, value);
    };
    std::visit(append, attribute.second);
  }
  return key;
}

/// Eigen stores by column and ONNX by row, so this is the transpose.
Tensor as_transposed_tensor(const MatrixView& matrix) {
  const TensorBuffer buffer = allocate_tensor(DataType::float32, {matrix.cols(), matrix.rows()});
  Eigen::Map<Eigen::MatrixXf>(buffer.values<float>().data(), matrix.rows(), matrix.cols()) = matrix;
  return buffer.tensor;
}

class CpuDevice : public Device {
 public:
  explicit CpuDevice(const Runtime& runtime)
      : runtime_{.library = runtime.library, .version = runtime.version} {}

  std::vector<Tensor> run(const Node& node, std::span<const Tensor> inputs,
                          const std::map<std::string, int>& opsets) const override {
    Sample feed;
    for (size_t slot = 0; slot < inputs.size(); ++slot) {
      if (inputs[slot].type != DataType::undefined)
        feed.push_back({input_name(slot), inputs[slot]});
    }
    return session_for(node, inputs, opsets).run(feed);
  }

  Eigen::MatrixXf product(const MatrixView& a, const MatrixView& b,
                          bool transposes_a) const override {
    constexpr Eigen::Index kLeastWorthACall = 1 << 17;
    if (a.size() * b.cols() < kLeastWorthACall)
      return transposes_a ? Eigen::MatrixXf(a.transpose() * b) : Eigen::MatrixXf(a * b);
    const Node gemm{"Gemm", {}, {"y"}, {{"transB", int64_t{transposes_a}}}};
    const std::array operands{as_transposed_tensor(b), as_transposed_tensor(a)};
    const Tensor result = run(gemm, operands, {{"", 13}}).front();
    return Eigen::Map<const Eigen::MatrixXf>(result.values<float>().data(), result.shape[1],
                                             result.shape[0]);
  }

  std::optional<Eigen::MatrixXd> cholesky(const Eigen::MatrixXd& matrix) const override {
    const Eigen::LLT<Eigen::MatrixXd> factors(matrix);
    if (factors.info() != Eigen::Success) return std::nullopt;
    return Eigen::MatrixXd(factors.matrixL());
  }

 private:
  static std::string input_name(size_t slot) { return fmt::format("input{}", slot); }

  Session session_for(const Node& node, std::span<const Tensor> inputs,
                      const std::map<std::string, int>& opsets) const {
    const std::string key = signature_of(node, inputs, opsets.at(""));
    const std::scoped_lock lock(mutex_);
    if (const Session* known = lookup(sessions_, key)) return *known;
    Model model{.graph = {.name = "operator"}, .opsets = opsets, .ir_version = 8};
    Node& only = model.graph.nodes.emplace_back(
        Node{.op = node.op, .attributes = node.attributes, .name = "only", .domain = node.domain});
    for (size_t slot = 0; slot < inputs.size(); ++slot) {
      const DataType type = inputs[slot].type;
      only.inputs.push_back(type == DataType::undefined ? "" : input_name(slot));
      if (type != DataType::undefined) model.graph.inputs.push_back({input_name(slot), {type}});
    }
    for (size_t slot = 0; slot < node.outputs.size(); ++slot)
      model.graph.outputs.push_back({only.outputs.emplace_back(fmt::format("output{}", slot))});
    const SessionOptions options{.optimization = Optimization::none, .keeps_no_memory = true};
    return sessions_.emplace(key, Session(runtime_, model, options)).first->second;
  }

  Runtime runtime_;
  mutable std::mutex mutex_;
  mutable NameMap<Session> sessions_;
};

}  // namespace

std::shared_ptr<const Device> cpu_device(const Runtime& runtime) {
  return std::make_shared<CpuDevice>(runtime);
}

}  // namespace onnxq
