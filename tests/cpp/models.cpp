#include "models.h"

#include <fmt/format.h>

#include <cmath>

#include "graph/io.h"
#include "graph/schema.h"
#include "numerics/error.h"
#include "runtime/session.h"

namespace onnxq {

const Runtime& test_runtime() {
  static const Runtime runtime = load_runtime({.threads = 2});
  return runtime;
}

Tensor random_tensor(const Shape& shape, std::mt19937& random, float lowest, float highest) {
  std::vector<float> values(*checked_size(shape));
  for (float& value : values) value = std::uniform_real_distribution(lowest, highest)(random);
  return make_tensor(shape, std::move(values));
}

Model make_model(const std::string& graph, int opset, float unevenness) {
  Model model = parse_model(
      fmt::format(R"(<ir_version: 10, opset_import: ["" : {}{}]> test {})", opset,
                  graph.contains("com.microsoft") ? R"(, "com.microsoft" : 1)" : "", graph));
  std::mt19937 random(7);
  std::erase_if(model.graph.inputs, [&](const Port& port) {
    if (!std::string_view("wbp").contains(port.name[0])) return false;
    const Tensor drawn =
        random_tensor(*port.type.shape, random, port.name[0] == 'p' ? 0.5F : -1, 1);
    std::vector<float> values(drawn.values<float>().begin(), drawn.values<float>().end());
    const auto slices = static_cast<size_t>(drawn.shape[0]);
    for (size_t i = 0; port.name[0] == 'w' && i < values.size(); ++i) {
      const size_t slice = i / (values.size() / slices);
      values[i] /= std::pow(unevenness, static_cast<float>(slice) / static_cast<float>(slices));
    }
    model.constants[port.name] =
        convert(make_tensor(drawn.shape, std::move(values)), port.type.element);
    return true;
  });
  infer_types(model);
  return model;
}

Samples random_samples(const Model& model, size_t count, unsigned seed) {
  std::mt19937 random(seed);
  std::vector<Sample> samples(count);
  for (Sample& sample : samples) {
    for (const Port& port : model.graph.inputs) {
      sample.push_back(
          {port.name, convert(random_tensor(*port.type.shape, random), port.type.element)});
    }
  }
  return make_samples(std::move(samples));
}

double sqnr_between(const Model& reference, const Model& candidate, bool optimized) {
  const SessionOptions options{optimized ? Optimization::all : Optimization::none};
  const Sample sample = random_samples(reference, 1, 99)->load(0);
  const std::vector<Tensor> wanted = Session(test_runtime(), reference, options).run(sample);
  const std::vector<Tensor> got = Session(test_runtime(), candidate, options).run(sample);
  double worst = 1000;
  for (size_t i = 0; i < wanted.size(); ++i) {
    if (wanted[i].shape != got[i].shape || wanted[i].type != got[i].type) return 0;
    const Tensor x = convert(wanted[i], DataType::float32);
    const Tensor y = convert(got[i], DataType::float32);
    worst = std::min(worst, sqnr_db(sum_errors(x.values<float>(), y.values<float>())));
  }
  return worst;
}

std::string operators_of(const Model& model) {
  std::string text;
  for_each_node(model.graph,
                [&](const Node& node) { text += (text.empty() ? "" : " ") + node.op; });
  return text;
}

}  // namespace onnxq
