// The JSON files that Hugging Face's libraries keep beside a model.
#pragma once

#include <filesystem>
#include <nlohmann/json.hpp>

#include "core/text.h"

namespace onnxq {

/// The file `name` in the model's folder, or above it if that is `onnx/`. Empty if there is none.
std::filesystem::path find_beside(const std::filesystem::path& model, std::string_view name);

class Settings {
 public:
  /// An empty path gives no settings.
  explicit Settings(std::filesystem::path path);

  const std::filesystem::path& path() const { return path_; }
  bool has(const char* key) const { return values_.contains(key) && !values_[key].is_null(); }
  bool has_list(const char* key) const { return has(key) && values_[key].is_array(); }

  bool has_section(const char* key) const { return has(key) && values_[key].is_object(); }
  /// The object under `key`. It is empty if there is none.
  Settings section(const char* key) const;
  const nlohmann::json& values() const { return values_; }

  template <class T>
  T get(const char* key, const T& fallback) const {
    try {
      return has(key) ? values_[key].get<T>() : fallback;
    } catch (const nlohmann::json::exception&) {
      fail("{}: `{}` has a value of the wrong kind; copy the file from the model again",
           quote_path(path_), key);
    }
  }

 private:
  std::filesystem::path path_;
  nlohmann::json values_ = nlohmann::json::object();
};

}  // namespace onnxq
