#include "core/text.h"
#include "onnxq/nnapi.h"
#include "report/text.h"

namespace onnxq {

std::string to_text(const NnapiReport& report) {
  std::string text = fmt::format("Wrote {} and {}\n", printable(report.table.string()),
                                 printable(report.model.string()));
  text += labelled("calibrated", fmt::format("on {} {}", report.batches,
                                             report.batches == 1 ? "batch" : "batches"));
  text += labelled(
      "nodes", fmt::format("{} in uint8, {} in float", report.quantized_nodes, report.float_nodes));
  if (!report.verification) return text + labelled("verified", "no (--no-verify)");
  text += labelled("verified",
                   fmt::format("as the equivalent QDQ model, on {}",
                               count_of(report.verification->samples, "calibration sample")));
  return text + output_lines(report.verification->outputs);
}

}  // namespace onnxq
