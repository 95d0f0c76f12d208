#include "data/settings.h"

#include "data/reader.h"
#include "data/text_file.h"

namespace onnxq {
namespace fs = std::filesystem;

fs::path find_beside(const fs::path& model, std::string_view name) {
  if (model.empty()) return {};
  std::error_code ignored;
  const fs::path folder = model.parent_path();
  if (fs::is_regular_file(folder / name, ignored)) return folder / name;
  const fs::path whole = fs::absolute(model).lexically_normal().parent_path();
  const fs::path above = whole.parent_path() / name;
  return whole.filename() == "onnx" && fs::is_regular_file(above, ignored) ? above : fs::path();
}

Settings::Settings(fs::path path) : path_(std::move(path)) {
  if (path_.empty()) return;
  const std::string text = read_text(path_);
  values_ = nlohmann::json::parse(text, nullptr, /*allow_exceptions=*/false);
  if (!values_.is_object())
    fail("{} is not a JSON object; copy the file from the model again", quote_path(path_));
}

Settings Settings::section(const char* key) const {
  Settings inner({});
  inner.path_ = path_;
  if (has_section(key)) inner.values_ = values_[key];
  return inner;
}

}  // namespace onnxq
