#include "analyze/activation_error.h"

#include <deque>

#include "analyze/range_use.h"
#include "graph/channels.h"
#include "measure/output_error.h"
#include "runtime/sample_loop.h"
#include "runtime/session.h"

namespace onnxq {
namespace {

struct PairTally {
  ErrorSums across_pair;
  ErrorSums against_float;
  RangeTally range;
  DataType code_type = DataType::undefined;
  bool shapes_differ = false;
};

void add(PairTally& total, const PairTally& part) {
  total.across_pair += part.across_pair;
  total.against_float += part.against_float;
  total.range += part.range;
  total.shapes_differ |= part.shapes_differ;
  if (part.code_type != DataType::undefined) total.code_type = part.code_type;
}

/// clamp((value * factor + shift) * scale), with `origin`'s scale for each channel.
Tensor in_float_units(const Tensor& tensor, float factor, float shift, const TensorOrigin& origin,
                      Bounds bounds) {
  if (factor == 1 && shift == 0 && origin.scale.empty() && bounds == Bounds{}) return tensor;
  const AxisLayout layout = layout_around(
      tensor.shape, origin.scale.size() > 1 ? std::optional(origin.axis) : std::nullopt);
  const TensorBuffer buffer = allocate_tensor(DataType::float32, tensor.shape);
  const float* __restrict from = tensor.values<float>().data();
  float* __restrict to = buffer.values<float>().data();
  for (size_t row = 0; row < layout.outer * layout.channels; ++row) {
    const float scale = origin.scale.empty() ? 1 : origin.scale[row % origin.scale.size()];

    for (size_t i = row * layout.inner; i < (row + 1) * layout.inner; ++i)
      to[i] = std::min(std::max((from[i] * factor + shift) * scale, bounds.lower), bounds.upper);
  }
  return buffer.tensor;
}

/// `seen` holds the DQ's output, the codes and the Q's input; `exact` is the float model's tensor.
PairTally tally_pair(const Pair& pair, int channel_axis, std::span<const Tensor> seen,
                     const Tensor* exact) {
  PairTally tally{.code_type = seen[1].type};
  if (!is_floating(seen[0].type) || !is_floating(seen[2].type)) return tally;
  const TensorOrigin unscaled;
  const TensorOrigin& origin = pair.origin ? *pair.origin : unscaled;
  const Bounds both{std::max(pair.guaranteed.lower, pair.harmless.lower),
                    std::min(pair.guaranteed.upper, pair.harmless.upper)};
  const Tensor before =
      in_float_units(convert(seen[2], DataType::float32), pair.factor, pair.shift, origin, both);
  const Tensor after =
      in_float_units(convert(seen[0], DataType::float32), 1, 0, origin, pair.harmless);
  tally.across_pair = sum_errors(before.values<float>(), after.values<float>());

  TensorOrigin inverse = origin;
  for (float& scale : inverse.scale) scale = 1 / scale;
  tally.range =
      tally_range(in_float_units(before, 1, 0, inverse, {}), channel_axis, seen[1], pair.encoding);
  if (!pair.origin) return tally;
  tally.shapes_differ = !exact || !is_floating(exact->type) || exact->shape != after.shape;
  if (tally.shapes_differ) return tally;
  const Tensor wanted =
      in_float_units(convert(*exact, DataType::float32), 1, 0, unscaled, pair.harmless);
  tally.against_float = sum_errors(wanted.values<float>(), after.values<float>());
  return tally;
}

}  // namespace

void compare_activations(const Runtime& runtime, const Counterparts& models,
                         std::span<const Pair> pairs, Criteria criteria,
                         const SampleSource& samples, DebugReport& report) {
  // With the float model's choices, the tensors after them line up too.
  Model quantized = with_judged_outputs(models.quantized, criteria);
  std::vector<const Pair*> probed;
  std::vector<Probe> quantized_probes;
  std::vector<Probe> float_probes;
  std::vector<size_t> pair_of_float_probe;
  {
    const Index in_float(criteria.reference.graph);
    const Index in_quantized(quantized.graph);
    for (const Pair& pair : pairs) {
      const std::string& after = pair.dequantize->output();
      if (!in_quantized.producer(after) || (pair.origin && !in_float.graph_of(pair.label.name))) {
        report.unmatched.push_back({pair.label.name, "no output that can be judged depends on it"});
        continue;
      }
      if (pair.origin) {
        float_probes.push_back({pair.label.name});
        pair_of_float_probe.push_back(probed.size());
      }
      quantized_probes.push_back({after, pair.quantize->output(), pair.quantize->input(0)});
      probed.push_back(&pair);
    }
  }
  add_probes(criteria.reference, float_probes);
  add_probes(quantized, quantized_probes);
  const Session reference(runtime, criteria.reference);
  const Session simulated(runtime, quantized, {Optimization::simulate_integers});
  const NameSet channels_first = channels_first_tensors(models.original);
  const NameSet channels_first_here = channels_first_tensors(models.quantized);

  std::vector<PairTally> totals(probed.size());
  std::vector<SampleTally> simulated_tallies(samples.size());
  for_each_sample(runtime, samples, "comparing", [&](size_t index, const Sample& sample) -> Commit {
    // A tensor in a loop comes once per iteration, in the same order in both models.
    std::vector<std::deque<Tensor>> exact(probed.size());
    const std::vector<Tensor> wanted =
        reference.run(sample, [&](size_t probe, std::span<const Tensor> seen) {
          exact[pair_of_float_probe[probe]].push_back(
              copy_tensor(seen[0].type, seen[0].shape, seen[0].bytes()));
        });
    std::vector<PairTally> tallies(probed.size());
    const Observer compare = [&](size_t probe, std::span<const Tensor> seen) {
      const Pair& pair = *probed[probe];
      const bool leads = channels_first.contains(pair.label.name) ||
                         channels_first_here.contains(pair.quantize->input(0));
      std::deque<Tensor>& waiting = exact[probe];
      add(tallies[probe],
          tally_pair(pair, leads ? 1 : -1, seen, waiting.empty() ? nullptr : &waiting.front()));
      if (!waiting.empty()) waiting.pop_front();
    };
    simulated_tallies[index] =
        compare_outputs(criteria.judged, sample, wanted,
                        simulated.run(with_choices(sample, criteria, wanted), compare));
    return [&totals, parts = std::move(tallies)] {
      for (size_t i = 0; i < parts.size(); ++i) add(totals[i], parts[i]);
    };
  });

  report.simulated_sqnr_db = worst_sqnr_db(summarize(criteria.judged, simulated_tallies));
  report.activations.emplace();
  for (size_t i = 0; i < probed.size(); ++i) {
    const Pair& pair = *probed[i];
    const PairTally& total = totals[i];
    if (total.range.statistics.count == 0) {
      report.unmatched.push_back({pair.label.name, "it had no values on these samples"});
      continue;
    }
    TensorError& error = report.activations->emplace_back(pair.label);
    error.type = type_name(total.code_type);
    error.qdq_sqnr_db = sqnr_db(total.across_pair);
    error.use = summarize_range(total.range, pair.encoding);
    if (pair.origin && !total.shapes_differ) {
      error.sqnr_db = sqnr_db(total.against_float);
      error.cosine = cosine(total.against_float);
    } else {
      report.unmatched.push_back(
          {error.name, pair.origin ? "the float model's tensor of that name has another shape"
                                   : "the float model has no such tensor"});
    }
  }
}

}  // namespace onnxq
