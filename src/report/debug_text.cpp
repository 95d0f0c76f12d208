#include <map>

#include "core/text.h"
#include "onnxq/debug.h"
#include "report/text.h"
#include "report/verdict.h"

namespace onnxq {
namespace {

std::string figure(std::optional<double> value, int decimals = 1, double factor = 1) {
  return value ? fmt::format("{:.{}f}", *value * factor, decimals) : "-";
}

/// The title, the header and the first `top` of `rows`.
template <class Row>
std::string table(std::string_view title, std::string_view header, const std::vector<Row>& rows,
                  size_t top, const auto& format_row) {
  const size_t shown = top == 0 ? rows.size() : std::min(top, rows.size());
  std::string text = fmt::format("\n{}, worst first ({} of {})\n", title, shown, rows.size());
  if (shown > 0) text += fmt::format("{}\n", header);
  for (const Row& row : std::span(rows).first(shown)) text += format_row(row) + "\n";
  return text;
}

std::string tensor_columns(const TensorError& tensor) {
  const RangeUse& use = tensor.use;
  return fmt::format("{:>8} {:>9} {:>7} {:>7}  {} ({}{})", figure(tensor.cosine, 4),
                     figure(use.clipped, 2, 100), figure(use.codes_used, 0, 100),
                     figure(use.channel_spread), printable(tensor.name), printable(tensor.op),
                     use.lowest == use.highest ? ", all zero"
                     : tensor.fitted           ? ", channel factors fitted"
                                               : "");
}

std::string unmatched_list(const std::vector<Unmatched>& unmatched) {
  std::map<std::string, std::vector<std::string>> by_reason;
  for (const Unmatched& tensor : unmatched) by_reason[tensor.reason].push_back(tensor.name);
  std::string text = unmatched.empty() ? "" : "\nNot compared with the float model\n";
  for (const auto& [reason, names] : by_reason)
    text += fmt::format("  {}: {}\n", quote_list(names), printable(reason));
  return text;
}

}  // namespace

std::string to_text(const DebugReport& report, size_t top) {
  constexpr std::string_view kColumns = "  cosine clipped % codes %  spread  tensor";
  std::string text;
  if (report.weights) {
    text +=
        table("Weight SQNR in dB", fmt::format("{:>8} {:>10} {}", "sqnr", "by channel", kColumns),
              *report.weights, top, [](const TensorError& weight) {
                return fmt::format("{:>8} {:>10} {}", figure(weight.sqnr_db),
                                   figure(weight.channel_sqnr_db), tensor_columns(weight));
              });
  }
  if (report.activations) {
    text += table("Activation SQNR in dB",
                  fmt::format("{:>12} {:>8} {}", "xmodel_err", "qdq_err", kColumns),
                  *report.activations, top, [](const TensorError& activation) {
                    return fmt::format("{:>12} {:>8} {}", figure(activation.sqnr_db),
                                       figure(activation.qdq_sqnr_db), tensor_columns(activation));
                  });
    text += "  xmodel_err: the float model against after the pair. qdq_err: across the pair.\n";
  }
  if (!report.sensitivity.empty()) {
    text +=
        table("Output SQNR in dB with one layer quantized", "    both  weights  activations  layer",
              report.sensitivity, top, [](const LayerSensitivity& layer) {
                return fmt::format("{:>8} {:>8} {:>12}  {} ({})", figure(layer.sqnr_db),
                                   figure(layer.weights_sqnr_db), figure(layer.activations_sqnr_db),
                                   printable(layer.layer), printable(layer.op));
              });
  }
  text += unmatched_list(report.unmatched);
  text += fmt::format("\n{}\n{}", verdict_of(report).sentence(), output_lines(report.outputs));
  text += coverage_lines(report.choices, report.unchecked_layers);
  if (!report.findings.empty()) text += "\nDiagnosis\n";
  for (const Finding& finding : report.findings) {
    text +=
        fmt::format("  {}{}\n    {}\n", finding.layer.empty() ? "" : quote(finding.layer) + ": ",
                    finding.cause, finding.text);
  }
  if (!report.command.empty())
    text += fmt::format("\nTry\n  {}\n  {}\n", printable(report.command_reason), report.command);
  return text.substr(1);
}

}  // namespace onnxq
