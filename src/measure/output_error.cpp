#include "measure/output_error.h"

#include <cmath>
#include <limits>
#include <numbers>

#include "task/outputs.h"
#include "task/padding.h"

namespace onnxq {
namespace {

/// Whether an element of an output counts.
struct Positions {
  std::vector<bool> real;
  size_t size = 0;

  bool counts(size_t element) const { return real.empty() || real[element / (size / real.size())]; }
};

void count_top1(const OutputPair& scores, int axis, const Positions& positions,
                OutputTally& tally) {
  const AxisLayout layout = layout_around(scores.expected.shape, axis);
  if (layout.channels < 2) return;
  const std::vector<int64_t> wanted = best_classes(scores.expected, axis);
  const std::vector<int64_t> got = best_classes(scores.actual, axis);
  for (size_t row = 0; row < wanted.size(); ++row) {
    if (!positions.counts(row / layout.inner * layout.inner * layout.channels + row % layout.inner))
      continue;
    tally.compared += 1;
    tally.agreed += wanted[row] == got[row] ? 1 : 0;
  }
}

void count_equal(const Tensor& reference, const Tensor& candidate, const Positions& positions,
                 OutputTally& tally) {
  const size_t width = byte_size(reference.type, 1);
  const auto is_equal = [&](size_t i) {
    if (reference.type == DataType::string)
      return reference.values<std::string>()[i] == candidate.values<std::string>()[i];
    return std::ranges::equal(reference.bytes().subspan(i * width, width),
                              candidate.bytes().subspan(i * width, width));
  };
  const bool is_comparable = reference.shape == candidate.shape && reference.type == candidate.type;
  tally.is_exact = true;
  for (size_t i = 0; i < positions.size; ++i) {
    if (!positions.counts(i)) continue;
    tally.compared += 1;
    tally.agreed += is_comparable && is_equal(i) ? 1 : 0;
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
  if (criterion.is_ignored || (!is_numeric(reference.type) && reference.type != DataType::string))
    return tally;
  const Positions positions{real_positions(sample, reference), reference.size()};
  if (!is_floating(reference.type)) {
    count_equal(reference, candidate, positions, tally);
    return tally;
  }
  const OutputPair both = as_floats(reference, candidate);
  sum_by_part(both.expected.values<float>(), both.actual.values<float>(), labels, positions, tally);
  if (criterion.class_axis) count_top1(both, *criterion.class_axis, positions, tally);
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
    total.is_exact |= tally.is_exact;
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

/// One standard error of the SQNR over all samples, by the delta method. `part` is the one that it
/// is taken on, if any.
double sqnr_uncertainty_db(std::span<const SampleTally> tallies, size_t output,
                           std::optional<size_t> part, const ErrorSums& total) {
  double squares = 0;
  for (const SampleTally& sample : tallies) {
    const ErrorSums& sums = part ? sample[output].parts[*part] : sample[output].whole;
    squares += std::pow(sums.signal / total.signal - sums.noise / total.noise, 2);
  }
  const auto count = static_cast<double>(tallies.size());
  const double error = 10 / std::numbers::ln10 * std::sqrt(squares * count / (count - 1));
  return std::isfinite(error) ? error : 0;
}

}  // namespace

SampleTally compare_outputs(const std::vector<Criterion>& judged, const Sample& sample,
                            std::span<const Tensor> reference, std::span<const Tensor> candidate) {
  SampleTally tally;
  for (size_t i = 0; i < judged.size(); ++i) {
    std::span<const float> labels;
    // The labels come from the prepared model, which a wrong rewrite may give another shape.
    if (const std::optional<size_t> at = judged[i].labels;
        at && reference[*at].shape == reference[i].shape)
      labels = reference[*at].values<float>();
    tally.push_back(compare(judged[i], sample, reference[i], candidate[i], labels));
  }
  return tally;
}

std::vector<OutputError> summarize(const std::vector<Criterion>& judged,
                                   std::span<const SampleTally> tallies,
                                   const std::function<std::string(size_t)>& describe) {
  std::vector<OutputError> errors;
  for (size_t i = 0; i < judged.size(); ++i) {
    if (judged[i].is_ignored) continue;
    OutputError& error = errors.emplace_back(judged[i].tensor, judged[i].stands_for);
    const OutputTally total = total_of(tallies, i);
    if (total.compared > 0) {
      (total.is_exact ? error.exact_agreement : error.top1_agreement) =
          total.agreed / total.compared;
    }
    const bool by_part = differ_in_scale(total);
    const ErrorSums* worst = worst_of(total, by_part);
    if (!worst && total.whole.noise > 0) worst = &total.whole;
    if (!worst) continue;
    error.sqnr_db = sqnr_db(*worst);
    error.cosine = cosine(*worst);
    if (tallies.size() > 1) {
      const std::optional<size_t> part =
          worst == &total.whole ? std::nullopt : std::optional<size_t>(worst - total.parts.data());
      error.sqnr_uncertainty_db = sqnr_uncertainty_db(tallies, i, part, *worst);
    }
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

}  // namespace onnxq
