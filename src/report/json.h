// Writing JSON that is always valid, whatever a model's names hold.
#pragma once

#include <nlohmann/json.hpp>
#include <optional>

#include "onnxq/quantize.h"

namespace onnxq {

using Json = nlohmann::ordered_json;

/// Invalid UTF-8 is replaced, and everything beyond ASCII is escaped.
inline std::string dump(const Json& value, int indent = 2) {
  return value.dump(indent, ' ', /*ensure_ascii=*/true, Json::error_handler_t::replace) + "\n";
}

template <class T>
void set_if_present(Json& object, const char* key, const std::optional<T>& value) {
  if (value) object[key] = *value;
}

Json json_of(const std::vector<OutputError>& outputs);
Json json_of(const std::optional<TaskScore>& task);
Json json_of(const std::vector<ChoiceAgreement>& choices);
Json json_of(const std::vector<StepReport>& steps);
Json json_of(const Speed& speed);
Json json_of(const std::vector<Violation>& violations);

}  // namespace onnxq
