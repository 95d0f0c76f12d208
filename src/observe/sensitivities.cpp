#include "observe/sensitivities.h"

#include <bit>
#include <numeric>

#include "core/derived.h"
#include "numerics/kernels.h"
#include "observe/gradient_rules.h"
#include "observe/seeds.h"
#include "plan/operators.h"
#include "runtime/sample_loop.h"

namespace onnxq {
namespace {

/// A key is a float's sign, its exponent and four bits of its mantissa.
constexpr int kDroppedBits = 19;

TensorSensitivity sum_by_value(const Tensor& values, const Tensor& gradient) {
  std::vector<double> sums(size_t{1} << (32 - kDroppedBits));
  const std::span<const float> slopes = gradient.values<float>();
  const float* value = values.values<float>().data();
  for (const float slope : slopes) {
    const float x = *value++;
    // Zero is exact in every encoding, and so common that one sum for it would stall the loop.
    if (x != 0) sums[std::bit_cast<uint32_t>(x) >> kDroppedBits] += slope * slope;
  }
  TensorSensitivity result;
  for (uint32_t key = 0; key < sums.size(); ++key) {
    const bool is_ordinary =
        std::abs(std::bit_cast<float>(key << kDroppedBits)) < kExtremeMagnitude;
    if (sums[key] > 0 && std::isfinite(sums[key]) && is_ordinary) result.by_value[key] = sums[key];
  }
  return result;
}

/// A tensor as one [positions, channels] matrix for each index before the channel axis.
Eigen::Map<const Eigen::ArrayXXf> plane_of(const Tensor& tensor, AxisLayout layout, size_t outer) {
  return {tensor.values<float>().data() + outer * layout.channels * layout.inner,
          static_cast<Eigen::Index>(layout.inner), static_cast<Eigen::Index>(layout.channels)};
}

/// For each position of a Conv's input, the nearest one of its output.
std::vector<Eigen::Index> nearest_positions(const Shape& input, const Shape& output) {
  std::vector<Eigen::Index> nearest{0};
  for (size_t axis = 2; axis < input.size(); ++axis) {
    std::vector<Eigen::Index> longer;
    for (const Eigen::Index before : nearest) {
      for (int64_t at = 0; at < input[axis]; ++at)
        longer.push_back(before * output[axis] + at * output[axis] / input[axis]);
    }
    nearest = std::move(longer);
  }
  return nearest;
}

void add_layer_sums(const Layer& layer, const Tensor& input, const Tensor& gradient,
                    NodeSensitivity& sums) {
  const AxisLayout in = layout_around(input.shape, layer.channel_axis);
  const AxisLayout out = layout_around(gradient.shape, layer.channel_axis);
  if (in.channels != layer.in_channels || in.outer != out.outer || gradient.size() == 0) return;
  const std::vector<Eigen::Index> nearest = layer.channel_axis == 1
                                                ? nearest_positions(input.shape, gradient.shape)
                                                : std::vector<Eigen::Index>{0};
  sums.outputs = Eigen::ArrayXd::Zero(static_cast<Eigen::Index>(out.channels));
  sums.input_sums = sums.input_squares =
      Eigen::ArrayXd::Zero(static_cast<Eigen::Index>(in.channels));
  for (size_t outer = 0; outer < in.outer; ++outer) {
    const auto slopes = plane_of(gradient, out, outer);
    const auto values = plane_of(input, in, outer);
    if (in.inner == 1 && out.inner == 1) {  // As below, but with vectors along the channels.
      const double weight = slopes.reshaped().square().sum();
      sums.outputs += slopes.reshaped().square().cast<double>();
      sums.input_sums += weight * values.reshaped().cast<double>();
      sums.input_squares += weight * values.reshaped().square().cast<double>();
      sums.positions += weight;
      continue;
    }
    Eigen::ArrayXf by_position = Eigen::ArrayXf::Zero(slopes.rows());
    for (Eigen::Index c = 0; c < slopes.cols(); ++c) {
      by_position += slopes.col(c).square();
      sums.outputs(c) += slopes.col(c).square().sum();
    }
    const Eigen::ArrayXf weights = by_position(nearest);
    for (Eigen::Index c = 0; c < values.cols(); ++c) {
      sums.input_sums(c) += (values.col(c) * weights).sum();
      sums.input_squares(c) += (values.col(c).square() * weights).sum();
    }
    sums.positions += weights.sum();
  }
}

void add_input_rounding(const Tensor& input, const Tensor& gradient, NodeSensitivity& sums) {
  constexpr Eigen::Index kBlock = 32;
  const auto values = array_of(input);
  const auto slopes = array_of(gradient);
  const float step = measure_ranges(input).whole().width() / 255;
  sums.input_by_run = (slopes.square() * values.square().min(step * step / 12)).sum();
  const auto noise_in_runs_of = [&](Eigen::Index length) {
    double noise = 0;
    for (Eigen::Index start = 0; length > 0 && start + length <= values.size(); start += length) {
      const auto squares = values.segment(start, length).square();
      noise += (slopes.segment(start, length).square() *
                squares.min(squares.maxCoeff() / (127 * 127 * 12)))
                   .sum();
    }
    return noise;
  };
  sums.input_by_row = noise_in_runs_of(input.shape.back());
  sums.input_by_block = noise_in_runs_of(kBlock);
}

bool is_finite(const NodeSensitivity& sums) {
  return std::isfinite(sums.relative + sums.input_by_run + sums.input_by_row + sums.input_by_block +
                       sums.outputs.sum() + sums.input_squares.sum());
}

void add_share(Sensitivities& total, const Sensitivities& part, double share) {
  for (const auto& [name, tensor] : part.tensors) {
    TensorSensitivity& sums = total.tensors[name];
    for (const auto& [key, sum] : tensor.by_value) sums.by_value[key] += share * sum;
  }
  const auto add = [&](Eigen::ArrayXd& sums, const Eigen::ArrayXd& more) {
    if (sums.size() == 0) sums.setZero(more.size());
    if (more.size() > 0) sums += share * more;
  };
  for (const auto& [name, node] : part.nodes) {
    NodeSensitivity& sums = total.nodes[name];
    sums.relative += share * node.relative;
    sums.positions += share * node.positions;
    sums.input_by_run += share * node.input_by_run;
    sums.input_by_row += share * node.input_by_row;
    sums.input_by_block += share * node.input_by_block;
    add(sums.outputs, node.outputs);
    add(sums.input_sums, node.input_sums);
    add(sums.input_squares, node.input_squares);
  }
}

/// Models are compared by their mean in dB, in which a sample near a tie counts no more than
/// another. So each sample has the same say in where the noise comes from, and its level is their
/// geometric mean.
Sensitivities typical_of(std::span<const Sensitivities> samples) {
  std::vector<double> levels;
  double log_sum = 0;
  double count = 0;
  for (const Sensitivities& sample : samples) {
    std::vector<double> parts;
    for (const auto& [name, node] : sample.nodes) parts.push_back(node.relative);
    std::ranges::sort(parts);  // The map's order is arbitrary.
    const double level = levels.emplace_back(std::accumulate(parts.begin(), parts.end(), 0.0));
    if (level > 0) log_sum += std::log(level), count += 1;
  }
  Sensitivities total;
  for (size_t i = 0; i < samples.size(); ++i)
    add_share(total, samples[i], levels[i] > 0 ? std::exp(log_sum / count) / levels[i] / count : 0);
  return total;
}

/// The mean square of the error from rounding a value that is not clipped.
double rounding_power(const Encoding& encoding, double step, double value) {
  // A float8 has eight steps to each octave.
  if (encoding.codes.type == DataType::float8) step = std::abs(value) / 11;
  return std::min(value * value, step * step / 12);
}

}  // namespace

double TensorSensitivity::noise(const Encoding& encoding) const {
  const Range range = encoding.range();
  double total = 0;
  for (const auto& [key, sum] : by_value) {
    const auto value = std::bit_cast<float>(uint32_t{key} << kDroppedBits);
    const double clipped = value - std::clamp(value, range.lowest, range.highest);
    total += sum * std::max(clipped * clipped, rounding_power(encoding, encoding.scale(), value));
  }
  return total;
}

double NodeSensitivity::noise(const Layer& layer, const Encoding& encoding,
                              bool without_means) const {
  if (outputs.size() == 0 || !(positions > 0)) return noise(layer.weight, encoding);
  Eigen::ArrayXd powers = input_squares / positions;
  if (without_means) powers = (powers - (input_sums / positions).square()).max(0);
  // Some dozens of rows or columns of a large weight are a fair sample of it.
  constexpr size_t kFewestSampled = 64;
  const auto rows = static_cast<size_t>(layer.weight.shape[0]);
  const auto columns = static_cast<size_t>(layer.weight.shape[1]);
  const size_t stride =
      layer.groups > 1 ? 1 : std::max<size_t>(layer.out_channels / kFewestSampled, 1);
  Eigen::ArrayXd gains = Eigen::ArrayXd::Zero(outputs.size());
  for (Eigen::Index out = 0; out < outputs.size(); ++out)
    gains(out - out % static_cast<Eigen::Index>(stride)) += outputs(out);
  const AxisLayout grid = layout_around(layer.weight.shape, encoding.axis);
  const size_t taps = layer.kernel_size();
  double total = 0;
  for_each_band(layer.weight, [&](const Tensor& band, size_t first_row) {
    const std::span<const float> weights = band.values<float>();
    for (size_t row = first_row; row < first_row + band.shape[0]; ++row) {
      if (!layer.inputs_first && row % stride != 0) continue;
      const size_t first_column = row / (rows / layer.groups) * columns;
      for (size_t i = 0; i < columns; i += layer.inputs_first ? stride : 1) {
        const auto [out, in] = layer.inputs_first ? std::pair{first_column + i, row}
                                                  : std::pair{row, first_column + i};
        const float step =
            encoding.scales[parameter_index(grid, encoding.block_size, (row * columns + i) * taps)];
        double power = 0;
        for (const float weight : weights.subspan(((row - first_row) * columns + i) * taps, taps))
          power += rounding_power(encoding, step, weight);
        total +=
            gains(static_cast<Eigen::Index>(out)) * powers(static_cast<Eigen::Index>(in)) * power;
      }
    }
  });
  return total;
}

double NodeSensitivity::noise(const Tensor& weight, const Encoding& encoding) const {
  double steps = 0;
  for (const float scale : encoding.scales) steps += static_cast<double>(scale) * scale / 12;
  double energy = 0;
  for_each_band(weight, [&](const Tensor& band, size_t) {
    energy += sum_errors(band.values<float>(), band.values<float>()).signal;
  });
  const double share = steps / static_cast<double>(encoding.scales.size()) *
                       static_cast<double>(weight.size()) / energy;
  return relative * std::fmin(share, 1);
}

Sensitivities measure_sensitivities(const Runtime& runtime, const Device& device,
                                    const Model& model, const NameSet& tensors, TaskName task,
                                    const SampleSource& samples) {
  const Criteria criteria = choose_criteria(model, task);
  NameSet judged;
  for (const Criterion& criterion : criteria.judged) {
    if (!criterion.is_ignored) judged.insert(criterion.tensor);
  }
  TapeNeeds needs = find_tape_needs(criteria.reference, std::move(judged));
  needs.values.insert_range(tensors);
  const Recorder recorder(runtime, criteria.reference, needs.shapes, std::move(needs.values));
  std::vector<Sensitivities> by_sample(samples.size());
  for_each_sample(
      runtime, samples, "sensitivity", [&](size_t index, const Sample& sample) -> Commit {
        std::mt19937_64 random(index);
        Tape tape;
        Gradients seeds = draw_seeds(criteria, task, sample, recorder.run(sample, tape), random);
        std::erase_if(seeds, [&](const auto& seed) {
          return !tape.contains(seed.first) || tape.at(seed.first).shape != seed.second.shape;
        });
        Sensitivities& own = by_sample[index];
        const auto visit_tensor = [&](const std::string& name, const Tensor& gradient) {
          const Tensor& values = tape.at(name).values;
          if (tensors.contains(name) && values.type == DataType::float32)
            own.tensors[name] = sum_by_value(values, gradient);
        };
        const auto visit_node = [&](const Node& node, const Tensor& of_output,
                                    const Tensor& of_input) {
          if (!holds_weights(model, node)) return;
          const Recorded& output = tape.at(node.output());
          NodeSensitivity sums{array_of(of_output).square().sum() * output.energy /
                               std::max(output.size(), 1.0)};
          const Recorded* input = lookup(tape, node.input(0));
          const std::optional<Layer> layer = as_layer(model, node);
          if (layer && input && input->values.type == DataType::float32) {
            add_layer_sums(*layer, input->values, of_output, sums);
            if (layer->channel_axis < 0 && of_input.shape == input->shape && of_input.data)
              add_input_rounding(input->values, of_input, sums);
          }
          if (is_finite(sums)) own.nodes[node.name] = std::move(sums);
        };
        run_backward(device, criteria.reference, needs.carriers, tape, std::move(seeds), random,
                     {visit_tensor, visit_node});
        return {};
      });
  return typical_of(by_sample);
}

}  // namespace onnxq
