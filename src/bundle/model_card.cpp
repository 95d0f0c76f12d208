#include "bundle/model_card.h"

#include "core/text.h"
#include "onnxq/process.h"
#include "report/verdict.h"

namespace onnxq {
namespace {

constexpr std::string_view kSectionStart = "<!-- onnxq: files -->\n";
constexpr std::string_view kSectionEnd = "<!-- onnxq: end -->\n";

/// In a code span, a name from a model cannot become a link or a tag. It must not end the span or
/// the table's cell either.
std::string code_cell(std::string_view text) {
  std::string cell = printable(text);
  std::ranges::replace(cell, '`', '\'');
  std::ranges::replace(cell, '|', '/');
  return "`" + cell + "`";
}

std::string quality_cells(const CardRow& row) {
  if (row.is_float) return "The reference |";
  if (!row.verification) return "Not measured |";
  const Verdict verdict = verdict_of(*row.verification);
  return fmt::format("{} | {}", verdict.judgement, code_cell(verdict.evidence));
}

std::string file_table(const std::vector<CardRow>& rows) {
  std::string text = fmt::format(
      "## Quantized files\n\n"
      "Choose a file with `dtype`, as in `await pipeline(task, model, {{ dtype: \"q8\" }})`. "
      "onnxq {} made them. Each score compares one file with its float model, in ONNX Runtime on "
      "a CPU.\n\n"
      "| File | dtype | Made for | Size | Quality | Score |\n|---|---|---|---|---|---|\n",
      version());
  for (const CardRow& row : rows) {
    text += fmt::format("| {} | `{}` | {} | {} | {} |\n", code_cell(row.file.generic_string()),
                        row.dtype, row.backend, format_bytes(row.bytes), quality_cells(row));
  }
  return text + "\n";
}

}  // namespace

std::string with_file_table(std::string card, const std::vector<CardRow>& rows) {
  const std::string section = fmt::format("{}{}{}", kSectionStart, file_table(rows), kSectionEnd);
  const size_t start = card.rfind(kSectionStart);
  const size_t end = start == std::string::npos ? start : card.find(kSectionEnd, start);
  if (end != std::string::npos)
    return card.replace(start, end + kSectionEnd.size() - start, section);
  if (card.empty()) card = "---\nlibrary_name: transformers.js\n---\n";
  return card + (card.ends_with('\n') ? "\n" : "\n\n") + section;
}

}  // namespace onnxq
