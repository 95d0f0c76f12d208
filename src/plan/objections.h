// Reasons to leave one node in float, whatever its neighbours do.
#pragma once

#include "plan/survey.h"

namespace onnxq {

/// How a float layer stores its weight, or a Gather its table.
enum class Storage { untouched, by_output_channel, by_input_channel, by_chosen_axis, by_row };

struct Objection {
  std::string reason;
  Storage storage = Storage::untouched;
  /// It comes from the samples, a search or an option, so another run might not raise it.
  bool is_circumstantial = false;
};

/// For a node whose role is not `none`.
std::optional<Objection> find_objection(const Survey& survey, const Node& node);

}  // namespace onnxq
