// The files of one `quantize` run. They are opened before the long work, so that a place that
// cannot be written shows early, and get their names only once all are whole.
#pragma once

#include "bundle/file_claims.h"
#include "graph/io.h"
#include "onnxq/quantize.h"

namespace onnxq {

class QuantizeFiles {
 public:
  /// A PaddleOCR folder as `model` sets the preprocessing in `options`, which must outlive this.
  /// With `staged`, the model is written there, for the caller to move to `output`, and its
  /// external data is laid out as the loader of its folder expects.
  QuantizeFiles(const std::filesystem::path& model, const std::filesystem::path& output,
                QuantizeOptions& options, std::filesystem::path staged);

  Model load_model();
  void open();
  /// Returns the number of bytes.
  uint64_t write_output(const Monitor& monitor, const Model& model);
  void write_float_model(const Model& model);
  void commit();

  std::filesystem::path model_path;
  std::filesystem::path output_path;
  std::optional<PendingFile> overrides;
  std::optional<PendingFile> json;
  std::optional<PendingFile> html;

 private:
  void claim_data_file(const std::string& flag, const std::filesystem::path& model,
                       const DataLayout& layout = {});

  const QuantizeOptions& options_;
  std::filesystem::path staged_;
  DataLayout layout_;
  FileClaims claims_;
  uint64_t inline_limit_ = kMostInlineBytes;
  /// A PaddleOCR folder's settings, and the place of their copy.
  std::filesystem::path config_source_;
  std::filesystem::path config_path_;
  std::optional<PendingFile> config_;
  std::optional<PendingModel> output_;
  std::optional<PendingModel> float_model_;
};

/// `quantize`, where `staged` is as for `QuantizeFiles`.
QuantizeReport quantize_staged(const std::filesystem::path& model,
                               const std::filesystem::path& output,
                               const std::filesystem::path& staged, const QuantizeOptions& options,
                               const Monitor& monitor);

}  // namespace onnxq
