#include "analyze/output_error.h"

#include <limits>

#include "core/text.h"

namespace onnxq {
namespace {

/// For each of the output's [batch, position] rows, whether it is real rather than padding. Empty
/// if the sample has no mask of that shape.
std::vector<bool> real_positions(const Sample& sample, const Shape& shape) {
  for (const auto& [name, mask] : sample) {
    const std::string lower = lowercase(name);
    const bool marks_padding = lower.contains("padding_mask");
    const bool is_mask = marks_padding || lower.contains("attention_mask") ||
                         is_one_of(lower, {"mask", "input_mask"});
    if (!is_mask || mask.rank() != 2 || shape.size() < 2 || shape[0] != mask.shape[0] ||
        shape[1] != mask.shape[1])
      continue;
    const Tensor flags = convert(mask, DataType::float32);
    // An additive mask has 0 at the real positions.
    const bool is_additive =
        std::ranges::any_of(flags.values<float>(), [](float flag) { return flag < 0; });
    std::vector<bool> real;
    for (const float flag : flags.values<float>())
      real.push_back((flag == 0) == (marks_padding || is_additive));
    return real;
  }
  return {};
}

/// Whether an element of an output counts.
struct Positions {
  std::vector<bool> real;
  size_t size = 0;

  bool counts(size_t element) const { return real.empty() || real[element / (size / real.size())]; }
};

void count_top1(const Tensor& reference, const Tensor& candidate, int axis,
                const Positions& positions, OutputTally& tally) {
  const AxisLayout layout = layout_around(reference.shape, axis);
  if (layout.channels < 2) return;
  for (size_t row = 0; row < layout.outer * layout.inner; ++row) {
    const size_t first = row / layout.inner * layout.inner * layout.channels + row % layout.inner;
    if (!positions.counts(first)) continue;
    const auto best = [&](const Tensor& tensor) {
      const float* scores = tensor.values<float>().data() + first;
      size_t winner = 0;
      for (size_t c = 1; c < layout.channels; ++c)
        winner = scores[c * layout.inner] > scores[winner * layout.inner] ? c : winner;
      return winner;
    };
    tally.compared += 1;
    tally.agreed += best(reference) == best(candidate) ? 1 : 0;
  }
}

void sum_by_part(std::span<const float> x, std::span<const float> y, std::span<const float> labels,
                 const Positions& positions, OutputTally& tally) {
  if (labels.empty() && positions.real.empty()) {
    tally.whole = sum_errors(x, y);
    return;
  }
  const auto label = [&](size_t i) {
    return !positions.counts(i) ? -1 : labels.empty() ? 0 : labels[i];
  };
  for (size_t start = 0, end = 0; start < x.size(); start = end) {
    while (end < x.size() && label(end) == label(start)) ++end;
    if (label(start) < 0) continue;
    const ErrorSums sums = sum_errors(x.subspan(start, end - start), y.subspan(start, end - start));
    tally.whole += sums;
    if (labels.empty()) continue;
    tally.parts.at(static_cast<size_t>(label(start))) += sums;
    tally.part_sizes[static_cast<size_t>(label(start))] += static_cast<double>(end - start);
  }
}

OutputTally compare(const Criterion& criterion, const Sample& sample, const Tensor& reference,
                    const Tensor& candidate, std::span<const float> labels) {
  const size_t part_count = criterion.part_names.size();
  OutputTally tally{.parts = std::vector<ErrorSums>(part_count),
                    .part_sizes = std::vector<double>(part_count)};
  const Positions positions{real_positions(sample, reference.shape), reference.size()};
  const bool same_shape = reference.shape == candidate.shape;
  if (!is_floating(reference.type)) {
    const size_t width = byte_size(reference.type, 1);
    const std::span<const std::byte> x = reference.bytes();
    const std::span<const std::byte> y = candidate.bytes();
    for (size_t i = 0; i < positions.size; ++i) {
      if (!positions.counts(i)) continue;
      tally.compared += 1;
      tally.agreed +=
          same_shape && std::ranges::equal(x.subspan(i * width, width), y.subspan(i * width, width))
              ? 1
              : 0;
    }
    return tally;
  }
  const Tensor x = convert(reference, DataType::float32);
  // An answer of another shape is no answer: it scores as zeros do.
  const Tensor y = same_shape ? convert(candidate, DataType::float32)
                              : make_tensor(x.shape, std::vector<float>(x.size()));
  sum_by_part(x.values<float>(), y.values<float>(), labels, positions, tally);
  if (criterion.class_axis) count_top1(x, y, *criterion.class_axis, positions, tally);
  return tally;
}

OutputTally total_of(std::span<const SampleTally> tallies, size_t output) {
  OutputTally total = tallies.front()[output];
  for (const SampleTally& sample : tallies.subspan(1)) {
    const OutputTally& tally = sample[output];
    total.whole += tally.whole;
    for (size_t part = 0; part < total.parts.size(); ++part) {
      total.parts[part] += tally.parts[part];
      total.part_sizes[part] += tally.part_sizes[part];
    }
    total.compared += tally.compared;
    total.agreed += tally.agreed;
  }
  return total;
}

/// Whether the parts' root mean squares are more than 4 times apart.
bool differ_in_scale(const OutputTally& total) {
  double least = std::numeric_limits<double>::infinity();
  double most = 0;
  for (size_t part = 0; part < total.parts.size(); ++part) {
    if (total.parts[part].signal == 0) continue;
    least = std::min(least, total.parts[part].signal / total.part_sizes[part]);
    most = std::max(most, total.parts[part].signal / total.part_sizes[part]);
  }
  return most > 16 * least;
}

/// The sums with the lowest SQNR; null if there is no signal at all.
const ErrorSums* worst_of(const OutputTally& tally, bool by_part) {
  const ErrorSums* worst = nullptr;
  for (const ErrorSums& sums : by_part ? std::span(tally.parts) : std::span(&tally.whole, 1)) {
    if (sums.signal > 0 && (!worst || sqnr_db(sums) < sqnr_db(*worst))) worst = &sums;
  }
  return worst;
}

std::optional<double> lowest(const std::vector<OutputError>& outputs,
                             std::optional<double> OutputError::* figure) {
  std::optional<double> result;
  for (const OutputError& output : outputs) {
    if (output.*figure && (!result || output.*figure < result)) result = output.*figure;
  }
  return result;
}

}  // namespace

SampleTally compare_outputs(const std::vector<Criterion>& judged, const Sample& sample,
                            std::span<const Tensor> reference, std::span<const Tensor> candidate) {
  SampleTally tally;
  for (size_t i = 0; i < judged.size(); ++i) {
    const std::span<const float> labels =
        judged[i].labels ? reference[*judged[i].labels].values<float>() : std::span<const float>();
    tally.push_back(compare(judged[i], sample, reference[i], candidate[i], labels));
  }
  return tally;
}

std::vector<OutputError> summarize(const std::vector<Criterion>& judged,
                                   std::span<const SampleTally> tallies,
                                   const std::function<std::string(size_t)>& describe) {
  std::vector<OutputError> errors;
  for (size_t i = 0; i < judged.size(); ++i) {
    OutputError& error = errors.emplace_back(judged[i].tensor, judged[i].stands_for);
    const OutputTally total = total_of(tallies, i);
    if (total.compared > 0) {
      (is_floating(judged[i].type) ? error.top1_agreement : error.exact_agreement) =
          total.agreed / total.compared;
    }
    const bool by_part = differ_in_scale(total);
    const ErrorSums* worst = worst_of(total, by_part);
    if (!worst && total.whole.noise > 0) worst = &total.whole;
    if (!worst) continue;
    error.sqnr_db = sqnr_db(*worst);
    error.cosine = cosine(*worst);
    for (size_t part = 0; by_part && part < total.parts.size(); ++part) {
      if (total.parts[part].signal > 0)
        error.parts.push_back({judged[i].part_names[part], sqnr_db(total.parts[part])});
    }
    for (size_t sample = 0; sample < tallies.size(); ++sample) {
      const ErrorSums* sums = worst_of(tallies[sample][i], by_part);
      if (!sums || (error.worst_sample_sqnr_db && sqnr_db(*sums) >= *error.worst_sample_sqnr_db))
        continue;
      error.worst_sample_sqnr_db = sqnr_db(*sums);
      if (describe) error.worst_sample = describe(sample);
    }
  }
  return errors;
}

std::optional<double> worst_sqnr_db(const std::vector<OutputError>& outputs) {
  return lowest(outputs, &OutputError::sqnr_db);
}

std::optional<double> worst_top1_agreement(const std::vector<OutputError>& outputs) {
  return lowest(outputs, &OutputError::top1_agreement);
}

}  // namespace onnxq
