#include "data/step_names.h"

namespace onnxq {
namespace {

constexpr std::string_view kStepMark = ".step";

}  // namespace

std::string step_name(std::string_view stream, std::string_view step) {
  return std::string(stream).append(kStepMark).append(step);
}

std::string stream_of_sample(std::string_view description) {
  const size_t mark = description.rfind(kStepMark);
  if (mark == std::string_view::npos) return "";
  const std::string_view rest = description.substr(mark + kStepMark.size());
  const size_t digits = std::min(rest.find_first_not_of("0123456789"), rest.size());
  const bool is_step =
      digits > 0 && (rest.substr(digits) == ".npz" || rest.substr(digits) == ".npy");
  return is_step ? std::string(description.substr(0, mark)) : "";
}

}  // namespace onnxq
