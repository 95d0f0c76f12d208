// Models to and from files.
#pragma once

#include <filesystem>

#include "core/files.h"
#include "graph/model.h"

namespace onnxq {

/// Reads and validates a model. Local functions are inlined, Constant nodes become constants,
/// external data is mapped, and provenance that onnxq stored is read back.
Model load_model(const std::filesystem::path& path);

/// The same from ONNX's text syntax.
Model parse_model(const std::string& text);

/// Reads a serialized `TensorProto`, as in ONNX's test-data folders.
Tensor load_tensor(const std::filesystem::path& path);

/// Protobuf holds no more than this.
constexpr uint64_t kMostInlineBytes = 2'000'000'000;

/// Whether the weights exceed that. Such a model is never held in memory whole.
bool is_huge(const Model& model);

bool needs_data_file(const Model& model, uint64_t inline_limit);

/// Where the weights of a model at `path` go: `NAME.data`, beside the file that a link leads to.
std::filesystem::path data_file_of(const std::filesystem::path& path);

/// A model file that appears on `commit`, with its data file if it needs one.
class PendingModel {
 public:
  explicit PendingModel(std::filesystem::path path) : path_(std::move(path)), file_(path_) {}

  /// Returns the number of bytes. Weights go to the data file if they exceed `inline_limit`.
  uint64_t write(const Model& model, uint64_t inline_limit = kMostInlineBytes);
  /// For `commit_together`.
  std::vector<PendingFile*> files();
  void commit() { commit_together(files()); }

 private:
  std::filesystem::path path_;
  PendingFile file_;
  std::optional<PendingFile> data_file_;
};

/// A model as a runtime takes it from memory: the large constants stay where they are.
struct DetachedModel {
  std::string proto;
  std::vector<std::pair<std::string, Tensor>> constants;
};
DetachedModel serialize_detached(const Model& model);

}  // namespace onnxq
