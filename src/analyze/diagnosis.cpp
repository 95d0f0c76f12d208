#include "analyze/diagnosis.h"

#include <fmt/ranges.h>

#include "core/containers.h"
#include "core/text.h"

namespace onnxq {
namespace {

constexpr size_t kMostLayers = 5;
/// Eight bits give about this much on values that suit them.
constexpr double kHealthyDb = 35;

/// Whether a weight's channels have, on average, over a bit less than the whole seems to have.
bool loses_quiet_channels(const TensorError& tensor) {
  return tensor.channel_sqnr_db && *tensor.channel_sqnr_db + 6 < tensor.sqnr_db;
}

/// The error that a tensor's own rounding makes.
double own_sqnr_db(const TensorError& tensor) {
  if (tensor.qdq_sqnr_db) return *tensor.qdq_sqnr_db;
  const double overall = tensor.sqnr_db.value_or(kHealthyDb);
  return loses_quiet_channels(tensor) ? *tensor.channel_sqnr_db : overall;
}

std::pair<std::string, std::string> cause_of(const TensorError& tensor) {
  const RangeUse& use = tensor.use;
  if (use.clipping_noise > 0.5) {
    return {"clipping",
            fmt::format(
                "{:.2g}% of its values are clipped, which makes most of its error: they "
                "span [{:.3g}, {:.3g}]{}. {}",
                100 * *use.clipped, use.lowest, use.highest,
                use.encoded ? fmt::format(", the codes [{:.3g}, {:.3g}]", use.encoded->first,
                                          use.encoded->second)
                            : "",
                tensor.qdq_sqnr_db ? "Calibrate on samples like these" : "Its scale is too small")};
  }
  if (loses_quiet_channels(tensor)) {
    return {"uneven channels",
            fmt::format("its channels share a scale but differ in size, as after a norm is folded "
                        "in, so the quiet ones are lost, though the whole keeps {:.1f} dB. Give "
                        "each its own scale, or keep the layer in float",
                        *tensor.sqnr_db)};
  }
  // Symmetric codes on a positive tensor, with seven bits, leave a factor of 4 by design.
  const double slack = use.encoded && use.highest > use.lowest
                           ? (use.encoded->second - use.encoded->first) / (use.highest - use.lowest)
                           : 1;
  if (slack > 4.5 || (tensor.per_channel && use.codes_used < 0.1)) {
    return {"unused range",
            fmt::format("its scale is too large: the values span [{:.3g}, {:.3g}] and use {:.0f}% "
                        "of the codes. Look for a stray calibration sample or a wrong scale",
                        use.lowest, use.highest, 100 * use.codes_used.value_or(1 / slack))};
  }
  if (!tensor.per_channel && use.channel_spread > 6) {
    return {"uneven channels",
            fmt::format("its widest channel has {:.0f} times the range of the median one, and all "
                        "share one scale. {}",
                        *use.channel_spread,
                        tensor.qdq_sqnr_db ? "Equalize the channels, or keep the layer in float"
                                           : "Give each channel its own")};
  }
  if (!tensor.per_channel && use.outlier_ratio > 3) {
    return {"outliers", fmt::format("outliers make its range {:.0f} times wider than 99.9% of the "
                                    "values need. A range chosen by squared error cuts them",
                                    use.outlier_ratio)};
  }
  return {"rounding",
          "no clipping or spare range explains it, so the steps are too coarse for its values. "
          "Keep the layer in float"};
}

Finding explain(const TensorError& tensor, std::optional<double> output_db) {
  auto [cause, text] = cause_of(tensor);
  return {tensor.layer, std::move(cause),
          fmt::format("{} {} keeps {:.1f} dB{}; {}.", tensor.qdq_sqnr_db ? "Activation" : "Weight",
                      quote(tensor.name), own_sqnr_db(tensor),
                      output_db
                          ? fmt::format(", and the layer's {} alone bring the output to {:.1f} dB",
                                        tensor.qdq_sqnr_db ? "activations" : "weights", *output_db)
                          : "",
                      text)};
}

std::optional<Finding> find_saturation(const DebugReport& report) {
  constexpr double kRealGapDb = 3;
  const std::optional<double> deployed = worst_sqnr_db(report.outputs);
  if (!report.weights || !deployed || !(report.simulated_sqnr_db > *deployed + kRealGapDb))
    return std::nullopt;
  std::vector<std::string> layers;
  for (const TensorError& weight : *report.weights) {
    if (weight.may_saturate) layers.push_back(weight.layer);
  }
  if (layers.empty()) return std::nullopt;
  return Finding{
      "", "saturation",
      fmt::format("The output keeps {:.1f} dB with the Q/DQ pairs run as written, but {:.1f} dB in "
                  "the integer kernels. On AVX2 without VNNI those overflow when int8 weights pass "
                  "64, as in {}: {}. onnxq's default target stays within 64.",
                  *report.simulated_sqnr_db, *deployed, count_of(layers.size(), "layer"),
                  quote_list(layers, 3))};
}

/// The tensors that do the most harm, each with its effect on the outputs if that was measured.
std::vector<std::pair<const TensorError*, std::optional<double>>> suspects(
    const DebugReport& report) {
  std::vector<const TensorError*> tensors;
  for (const auto* list : {&report.weights, &report.activations}) {
    for (const TensorError& tensor : *list ? std::span(**list) : std::span<const TensorError>()) {
      // One that is all zero scores 0 dB, though nothing is lost.
      if (!tensor.is_bias && tensor.use.lowest < tensor.use.highest) tensors.push_back(&tensor);
    }
  }
  std::ranges::stable_sort(tensors, {}, [](const TensorError* t) { return own_sqnr_db(*t); });
  std::vector<std::pair<const TensorError*, std::optional<double>>> found;
  for (const LayerSensitivity& layer : report.sensitivity) {
    // A hundredth of the worst layer's noise is not worth a remark.
    if (found.size() == kMostLayers || layer.sqnr_db > report.sensitivity.front().sqnr_db + 20)
      break;
    const bool blames_weights =
        layer.weights_sqnr_db &&
        !(layer.activations_sqnr_db && layer.activations_sqnr_db < layer.weights_sqnr_db);
    const auto tensor = std::ranges::find_if(tensors, [&](const TensorError* t) {
      return t->layer == layer.layer && t->qdq_sqnr_db.has_value() != blames_weights;
    });
    if (tensor != tensors.end())
      found.emplace_back(*tensor,
                         blames_weights ? layer.weights_sqnr_db : layer.activations_sqnr_db);
  }
  if (!report.sensitivity.empty()) return found;
  NameSet layers;
  for (const TensorError* tensor : tensors) {
    if (found.size() == kMostLayers || own_sqnr_db(*tensor) >= kHealthyDb) break;
    if (layers.insert(tensor->layer).second) found.emplace_back(tensor, std::nullopt);
  }
  return found;
}

}  // namespace

void diagnose(DebugReport& report) {
  if (std::optional<Finding> saturation = find_saturation(report))
    report.findings.push_back(std::move(*saturation));
  if (worst_sqnr_db(report.outputs) >= kHealthyDb) return;
  for (const auto& [tensor, output_db] : suspects(report))
    report.findings.push_back(explain(*tensor, output_db));
}

}  // namespace onnxq
