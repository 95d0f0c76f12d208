#include "match/pattern.h"

namespace onnxq::match {

Pattern Pattern::as(std::string_view name) const {
  Pattern result = *this;
  result.label = name;
  return result;
}

Pattern Pattern::where(NodeTest node_test) const {
  Pattern result = *this;
  result.test = node_test;
  return result;
}

Pattern Pattern::shared() const {
  Pattern result = *this;
  result.is_shared = true;
  for (Pattern& part : result.parts) part = part.shared();
  return result;
}

Pattern any(std::string_view label) { return {.label = label}; }
Pattern absent() { return {.kind = Pattern::Kind::absent}; }
Pattern constant(std::string_view label) { return {Pattern::Kind::constant, label}; }
Pattern scalar(std::string_view label) { return {Pattern::Kind::scalar, label}; }
Pattern number(float value) { return {.kind = Pattern::Kind::scalar, .value = value}; }

Pattern op(std::string_view type, std::vector<Pattern> inputs) {
  return {.kind = Pattern::Kind::op, .op_type = type, .parts = std::move(inputs)};
}

Pattern either(std::vector<Pattern> alternatives) {
  return {.kind = Pattern::Kind::either, .parts = std::move(alternatives)};
}

Pattern formula(double (*function)(double), Pattern argument) {
  return {.kind = Pattern::Kind::formula, .parts = {std::move(argument)}, .function = function};
}

}  // namespace onnxq::match
