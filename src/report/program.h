// What the reports on a recorded program's models add up to.
#pragma once

#include "report/json.h"

namespace onnxq {

/// Empty, or null, unless the models come from a recording.
std::string program_text(const std::vector<QuantizeReport>& reports);
Json program_json(const std::vector<QuantizeReport>& reports);

}  // namespace onnxq
