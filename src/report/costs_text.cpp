#include <fmt/ranges.h>

#include <ranges>

#include "core/text.h"
#include "onnxq/costs.h"
#include "report/text.h"

namespace onnxq {

std::string to_text(const CostReport& report) {
  std::string text = fmt::format("Wrote {}\n", printable(report.output.string())) +
                     labelled("measured", "on " + printable(report.measured_on));
  std::string_view label = "over float";
  const auto is_same_work = [](const auto& a, const auto& b) { return a.work == b.work; };
  for (const auto gains : std::views::chunk_by(report.gains, is_same_work)) {
    const auto figures = std::views::transform(gains, [](const KernelGain& gain) {
      return fmt::format("{:.2f}x {}", gain.speedup, gain.form);
    });
    text += labelled(std::exchange(label, ""),
                     fmt::format("{:<21}{}", gains.front().work, fmt::join(figures, ", ")));
  }
  return text + labelled("use with", fmt::format("onnxq quantize ... --target {} --costs {}",
                                                 choice_name(report.target),
                                                 shell_word(report.output.string())));
}

}  // namespace onnxq
