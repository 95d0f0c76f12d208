#include "core/text.h"
#include "onnxq/calibrate.h"
#include "report/json.h"

namespace onnxq {

std::string to_text(const CalibrateReport& report) {
  std::string text = fmt::format("Wrote {} (tensors: {}, samples: {})\n",
                                 printable(report.output.string()), report.tensors, report.samples);
  if (report.tables.empty()) return text;
  return text + fmt::format("Wrote TensorRT's tables to {} (tensors: {})\n",
                            printable(report.tables.string()), report.table_tensors);
}

std::string to_json(const CalibrateReport& report) {
  return dump({{"report_version", 1},
               {"output", report.output.string()},
               {"samples", report.samples},
               {"tensors", report.tensors},
               {"table_tensors", report.table_tensors}});
}

}  // namespace onnxq
