#include "report/text.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <limits>

#include "core/text.h"

namespace onnxq {
namespace {

std::string figures_of(const OutputError& output) {
  std::vector<std::string> figures;
  constexpr double kIdenticalDb = 200;
  if (output.sqnr_db > kIdenticalDb) return "identical";
  if (output.sqnr_db) {
    figures.push_back(fmt::format("{:.1f} dB SQNR{}", *output.sqnr_db,
                                  output.parts.empty() ? "" : " in its worst part"));
  }
  if (output.worst_sample_sqnr_db)
    figures.push_back(
        fmt::format("worst sample {:.1f} dB ({})", *output.worst_sample_sqnr_db,
                    printable(std::filesystem::path(output.worst_sample).filename().string())));
  // Where a task reads the output, its own score says what matters.
  if (output.top1_agreement && !output.is_scored)
    figures.push_back(fmt::format("top-1 agreement {:.1f}%", 100 * *output.top1_agreement));
  if (output.exact_agreement)
    figures.push_back(fmt::format("{:.1f}% equal", 100 * *output.exact_agreement));
  return figures.empty() ? "zero or empty in both models"
                         : fmt::to_string(fmt::join(figures, ", "));
}

}  // namespace

std::string labelled(std::string_view label, std::string_view text) {
  return fmt::format("  {:<10} {}\n", label, text);
}

std::string output_lines(const std::vector<OutputError>& outputs, size_t most_parts) {
  constexpr size_t kMostShown = 8;
  std::vector<OutputError> shown = outputs;
  if (shown.size() > kMostShown) {
    std::ranges::stable_sort(shown, {}, [](const OutputError& output) {
      return output.sqnr_db.value_or(std::numeric_limits<double>::max());
    });
    shown.resize(kMostShown);
  }
  std::string text;
  for (const OutputError& output : shown) {
    const std::string purpose =
        output.stands_for.empty() ? "" : " (judged for " + quote_list(output.stands_for) + ")";
    text += labelled("output",
                     fmt::format("{}{}: {}", quote(output.name), purpose, figures_of(output)));
    std::vector<PartError> parts = output.parts;
    std::ranges::stable_sort(parts, {}, &PartError::sqnr_db);
    parts.resize(std::min(parts.size(), most_parts));
    for (const PartError& part : parts)
      text += labelled("", fmt::format("  part {}: {:.1f} dB", quote(part.name), part.sqnr_db));
  }
  if (shown.size() < outputs.size())
    text += labelled("", fmt::format("and {} better outputs", outputs.size() - shown.size()));
  return text;
}

std::string coverage_lines(std::vector<ChoiceAgreement> choices,
                           const std::vector<std::string>& unchecked_layers) {
  constexpr size_t kMostShown = 3;
  std::ranges::stable_sort(choices, {}, &ChoiceAgreement::agreement);
  std::string text;
  for (const ChoiceAgreement& choice :
       std::span(choices).first(std::min(choices.size(), kMostShown))) {
    text += labelled(text.empty() ? "choices" : "",
                     fmt::format("{} {} agrees on {:.1f}%", printable(choice.op),
                                 quote(choice.node), 100 * choice.agreement));
  }
  if (choices.size() > kMostShown)
    text += labelled("", fmt::format("and {} that agree more", choices.size() - kMostShown));
  if (!choices.empty())
    text +=
        labelled("", "what follows a choice was compared with the float model's choice in both");
  if (!unchecked_layers.empty()) text += labelled("unchecked", quote_list(unchecked_layers, 6));
  return text;
}

}  // namespace onnxq
