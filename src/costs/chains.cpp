#include "costs/chains.h"

#include <fmt/format.h>

#include <random>

#include "graph/edit.h"
#include "graph/io.h"
#include "graph/schema.h"

namespace onnxq {
namespace {

using Attributes = std::map<std::string, Attribute>;

/// Uniform, with this variance.
Tensor random_tensor(const Shape& shape, double variance, uint32_t seed) {
  const TensorBuffer buffer = allocate_tensor(DataType::float32, shape);
  std::minstd_rand random(seed + 1);
  const double bound = std::sqrt(3 * variance);
  for (float& value : buffer.values<float>()) {
    const double share = static_cast<double>(random()) / std::minstd_rand::max();
    value = static_cast<float>(bound * ((2 * share) - 1));
  }
  return buffer.tensor;
}

/// Nodes that each read the one before, and keep its shape.
class Chain {
 public:
  /// `sizes` is in ONNX's text syntax, where a name stands for a free size.
  Chain(int64_t width, const std::string& sizes)
      : channels(width),
        model_(parse_model(fmt::format(R"(<ir_version: 7, opset_import: ["" : 13]>
            chain (float[{0}] x) => (float[{0}] y) {{ y = Identity(x) }})",
                                       sizes))) {
    model_.graph.nodes.clear();
  }

  std::string constant(Tensor value) { return add_constant(model_, "c", "", std::move(value)); }

  /// With these values a layer keeps the size of its input. No two weights are equal, since a
  /// runtime could share them.
  std::string weight(const Shape& shape, int64_t inputs) {
    const auto seed = static_cast<uint32_t>(model_.constants.size());
    return constant(random_tensor(shape, 1.0 / static_cast<double>(inputs), seed));
  }

  Node& add(std::string op, std::vector<std::string> others = {}, Attributes attributes = {}) {
    others.insert(others.begin(), latest);
    latest = append_node(model_, model_.graph.nodes, std::move(op), std::move(others), "t");
    model_.graph.nodes.back().attributes = std::move(attributes);
    return model_.graph.nodes.back();
  }

  void conv(int64_t size, int64_t inputs, int64_t groups = 1) {
    add("Conv",
        {weight({channels, inputs / groups, size, size}, inputs / groups * size * size),
         weight({channels}, 1)},
        {{"pads", Shape(4, size / 2)}, {"group", groups}});
  }

  void swap_halves() {
    const std::string other = model_.tensor_names.fresh("half");
    add("Split", {}, {{"axis", int64_t{1}}}).outputs.push_back(other);
    add("Concat", {std::exchange(latest, other)}, {{"axis", int64_t{1}}});
  }

  Model finish() && {
    model_.graph.nodes.back().outputs = {"y"};
    for (Node& node : model_.graph.nodes) node.sources = {node.name};
    infer_types(model_);
    return std::move(model_);
  }

  int64_t channels;
  std::string latest = "x";
  std::string first;  ///< The output of an image's first layer.

 private:
  Model model_;
};

/// One use of a kernel, on a square image.
struct ImageStep {
  int64_t channels = 0;
  int64_t side = 0;
  std::function<void(Chain&)> append;
  int64_t products = 0;            ///< For each element of its output.
  int64_t growth = 1;              ///< Elements of its output for each of the image.
  bool is_between_layers = false;  ///< A pointwise Conv follows it, as in real models.
  int nodes = 1;                   ///< They share its time.
};

constexpr int kFewSteps = 2;
constexpr int kManySteps = 8;

/// A Conv at each end puts the steps inside a region of integers.
Model image_chain(const ImageStep& step, int steps, bool with_work = true) {
  Chain chain(step.channels, fmt::format("1,{0},{1},{1}", step.channels, step.side));
  chain.conv(1, step.channels);
  chain.first = chain.latest;
  for (int i = 0; i < steps; ++i) {
    if (i > 0 && step.is_between_layers) chain.conv(1, step.channels);
    if (with_work) step.append(chain);
  }
  chain.conv(1, step.channels);
  return std::move(chain).finish();
}

ChainPair image_pair(Work work, const ImageStep& step) {
  const auto elements = static_cast<double>(step.channels * step.side * step.side * step.growth);
  const int fewer = step.is_between_layers ? 0 : kFewSteps;
  return {step.is_between_layers ? image_chain(step, kManySteps, false) : image_chain(step, fewer),
          image_chain(step, kManySteps),
          step.nodes * (kManySteps - fewer),
          {{{1, step.channels, step.side, step.side},
            {work, elements * static_cast<double>(step.products), elements}}}};
}

/// The width of a kernel's window, and the side of the image.
struct Window {
  int64_t size;
  int64_t side;
};

/// `step_of` gives the step for each number of channels and each window.
auto layers(std::vector<int64_t> widths, std::vector<Window> windows,
            ImageStep (*step_of)(int64_t channels, Window window)) {
  return [widths = std::move(widths), windows = std::move(windows), step_of](Work work) {
    std::vector<ChainPair> pairs;
    for (const int64_t channels : widths) {
      for (const Window window : windows)
        pairs.push_back(image_pair(work, step_of(channels, window)));
    }
    return pairs;
  };
}

ImageStep dense_step(int64_t channels, Window window) {
  return {channels, window.side, [=](Chain& chain) { chain.conv(window.size, channels); },
          channels * window.size * window.size};
}

/// A chain of nothing else would get a layout that suits it alone.
ImageStep depthwise_step(int64_t channels, Window window) {
  return {channels,
          window.side,
          [=](Chain& chain) { chain.conv(window.size, channels, channels); },
          window.size * window.size,
          1,
          true};
}

/// Each stem reads three channels that a Slice takes from the one before.
ImageStep stem_step(int64_t channels, Window window) {
  const auto append = [=](Chain& chain) {
    const auto number = [&](int64_t value) { return chain.constant(make_vector(Shape{value})); };
    chain.add("Slice", {number(0), number(3), number(1)});
    chain.conv(window.size, 3);
  };
  return {channels, window.side, append, 3 * window.size * window.size};
}

/// It doubles the image's side, and a pool takes every other position again.
ImageStep transposed_step(int64_t channels, Window window) {
  const int64_t inputs = channels * window.size * window.size / 4;
  const auto append = [=](Chain& chain) {
    chain.add("ConvTranspose",
              {chain.weight({channels, channels, window.size, window.size}, inputs),
               chain.weight({channels}, 1)},
              {{"strides", Shape{2, 2}}, {"pads", Shape(4, (window.size / 2) - 1)}});
    chain.add("MaxPool", {}, {{"kernel_shape", Shape{1, 1}}, {"strides", Shape{2, 2}}});
  };
  return {channels, window.side, append, inputs, 4};
}

auto elementwise(void (*append)(Chain&), int nodes = 1, bool is_between_layers = false) {
  return [=](Work work) {
    std::vector<ChainPair> pairs;
    for (const int64_t channels : {24, 64}) {
      for (const int64_t side : {4, 24, 72})
        pairs.push_back(image_pair(work, {channels, side, append, 0, 1, is_between_layers, nodes}));
    }
    return pairs;
  };
}

void gate_by(Chain& chain, const char* op) {
  const std::string image = chain.latest;
  chain.add(op);
  chain.add("Mul", {image});
}

/// As in a transformer, a float operator follows each product and its bias.
Model product_chain(int64_t width, int steps) {
  Chain chain(width, fmt::format("1,rows,{}", width));
  for (int i = 0; i < steps; ++i) {
    chain.add("MatMul", {chain.weight({width, width}, width)});
    chain.add("Add", {chain.weight({width}, 1)});
    chain.add("Abs");
  }
  return std::move(chain).finish();
}

/// The widest chain's weights do not fit in a cache even in 8 bits, as a real model's do not. All
/// its forms together still fit in a small board's memory.
std::vector<ChainPair> products(Work work) {
  constexpr int kSteps = 64;
  std::vector<ChainPair> pairs;
  for (const auto& [width, row_counts] :
       {std::pair<int64_t, Shape>{64, {1, 16, 256}}, {384, {16, 128}}, {1024, {1, 32}}}) {
    ChainPair& pair =
        pairs.emplace_back(product_chain(width, 1), product_chain(width, kSteps), kSteps - 1);
    const auto side = static_cast<double>(width);
    for (const int64_t rows : row_counts) {
      const double elements = static_cast<double>(rows) * side;
      pair.runs.push_back({{1, rows, width}, {work, elements * side, elements, side * side}});
    }
  }
  return pairs;
}

}  // namespace

std::vector<ChainSeries> chain_series() {
  using enum Work;
  const std::vector<Window> full{{1, 7}, {1, 40}, {3, 20}};
  const std::vector<Window> by_channel{{3, 6}, {3, 44}, {5, 22}};
  return {
      {dense, "Conv", layers({16, 32, 96, 256}, full, dense_step)},
      {dense_unaligned, "Conv", layers({10, 22, 58}, full, dense_step)},
      {stem, "Conv", layers({16, 32}, {{3, 8}, {3, 64}, {7, 48}}, stem_step)},
      {depthwise, "Conv", layers({16, 64, 96}, by_channel, depthwise_step)},
      {depthwise_unaligned, "Conv", layers({8, 24, 88}, by_channel, depthwise_step)},
      {transposed, "ConvTranspose", layers({24, 64}, {{2, 6}, {2, 32}, {4, 16}}, transposed_step)},
      {product, "MatMul", products},
      {multiply, "Mul", elementwise([](Chain& chain) { chain.add("Mul", {chain.first}); })},
      {swish, "Sigmoid", elementwise([](Chain& chain) { gate_by(chain, "Sigmoid"); }, 2)},
      {binary, "Add", elementwise([](Chain& chain) { chain.add("Add", {chain.first}); })},
      {broadcast, "GlobalAveragePool",
       elementwise([](Chain& chain) { gate_by(chain, "GlobalAveragePool"); }, 2)},
      {function, "Sigmoid", elementwise([](Chain& chain) { chain.add("Sigmoid"); })},
      {pool, "MaxPool", elementwise([](Chain& chain) {
         chain.add("MaxPool", {}, {{"kernel_shape", Shape{3, 3}}, {"pads", Shape(4, 1)}});
       })},
      {copy, "Concat", elementwise([](Chain& chain) { chain.swap_halves(); }, 2)},
      // Neg has no integer kernel, so between integer layers it takes a conversion each way.
      {conversion, "Conv", elementwise([](Chain& chain) { chain.add("Neg"); }, 2, true)},
  };
}

Tensor chain_input(const Shape& shape) { return random_tensor(shape, 1, 1000); }

}  // namespace onnxq
