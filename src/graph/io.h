// Models to and from files.
#pragma once

#include <filesystem>
#include <list>

#include "core/files.h"
#include "graph/model.h"

namespace onnxq {

/// Reads and validates a model. Local functions are inlined, Constant nodes become constants,
/// external data is mapped, and provenance that onnxq stored is read back.
Model load_model(const std::filesystem::path& path);

/// The `metadata_props` of a model, without the cost of reading its graph.
std::map<std::string, std::string> load_metadata(const std::filesystem::path& path);

/// The same as `load_model`, from ONNX's text syntax.
Model parse_model(const std::string& text);

/// Reads a serialized `TensorProto`, as in ONNX's test-data folders.
Tensor load_tensor(const std::filesystem::path& path);

/// Protobuf holds no more than this.
constexpr uint64_t kMostInlineBytes = 2'000'000'000;

/// Whether the weights exceed that. Such a model is never held in memory whole.
bool is_huge(const Model& model);

bool needs_data_file(const Model& model, uint64_t inline_limit);

/// How a model's weights are stored, where they are not inside it.
struct DataLayout {
  /// Follows the model's name. Hugging Face's libraries fetch `_data`, `_data_1` and so on.
  std::string suffix = ".data";
  /// If not 0, the weights are spread over just so many files, however small they are.
  size_t files = 0;
  /// Whether to add files where one would exceed `kMostInlineBytes`, which a browser cannot fetch.
  bool limits_files = false;
};

/// The name of a data file of the model at `path`.
std::string data_file_name(const std::filesystem::path& path, const DataLayout& layout,
                           size_t index);

/// Where that file goes: beside the model, or beside the file that a link leads to.
std::filesystem::path data_file_of(const std::filesystem::path& path, const DataLayout& layout = {},
                                   size_t index = 0);

/// A model file that appears on `commit`, with its data files if it needs any.
class PendingModel {
 public:
  explicit PendingModel(std::filesystem::path path, DataLayout layout = {})
      : path_(std::move(path)), layout_(std::move(layout)), file_(path_) {}

  /// Returns the number of bytes. Weights go to the data files if they exceed `inline_limit`.
  uint64_t write(const Model& model, uint64_t inline_limit = kMostInlineBytes);
  /// For `commit_together`.
  std::vector<PendingFile*> files();
  void commit() { commit_together(files()); }

 private:
  std::filesystem::path path_;
  DataLayout layout_;
  PendingFile file_;
  std::list<PendingFile> data_files_;
};

/// A model as a runtime takes it from memory: the large constants stay where they are.
struct DetachedModel {
  std::string proto;
  std::vector<std::pair<std::string, Tensor>> constants;
};
DetachedModel serialize_detached(const Model& model);

}  // namespace onnxq
