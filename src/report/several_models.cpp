#include <algorithm>

#include "onnxq/folders.h"
#include "onnxq/process.h"
#include "report/program.h"

namespace onnxq {
namespace {

template <class Report>
std::string join_texts(const std::vector<Report>& reports, const auto&... settings) {
  std::string text;
  for (const Report& report : reports)
    text += (text.empty() ? "" : "\n") + to_text(report, settings...);
  return text;
}

template <class Report>
std::string join_json(const std::vector<Report>& reports) {
  if (reports.size() == 1) return to_json(reports[0]);
  Json models = Json::array();
  std::vector<std::string> warnings;
  for (const Report& report : reports) {
    models.push_back(Json::parse(to_json(report)));
    for (const std::string& warning : report.warnings) {
      if (!std::ranges::contains(warnings, warning)) warnings.push_back(warning);
    }
  }
  return dump({{"report_version", 1},
               {"onnxq_version", version()},
               {"models", models},
               {"warnings", warnings}});
}

}  // namespace

std::string to_text(const std::vector<QuantizeReport>& reports) {
  return join_texts(reports) + program_text(reports);
}
std::string to_text(const std::vector<InspectReport>& reports) { return join_texts(reports); }
std::string to_text(const std::vector<DebugReport>& reports, size_t top) {
  return join_texts(reports, top);
}

std::string to_json(const std::vector<QuantizeReport>& reports) {
  const Json program = program_json(reports);
  if (program.is_null()) return join_json(reports);
  Json all = Json::parse(join_json(reports));
  all["program"] = program;
  return dump(all);
}
std::string to_json(const std::vector<DebugReport>& reports) { return join_json(reports); }
std::string to_json(const std::vector<InspectReport>& reports) { return join_json(reports); }

}  // namespace onnxq
