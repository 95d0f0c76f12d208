// The folder that a `quantize` run fills with models and their companions. Nothing appears in it
// until all is done, and nothing that the user would miss is replaced.
#pragma once

#include "bundle/companions.h"
#include "bundle/file_claims.h"
#include "core/pending_folder.h"
#include "onnxq/quantize.h"

namespace onnxq {

/// A model that will be written.
struct Product {
  std::filesystem::path source;
  std::filesystem::path name;  ///< Relative to the output folder.
};

class OutputFolder {
 public:
  /// The companions are those of `source`, but for the names in `written_anew`, which the caller
  /// stages. Throws now for a file that could not be written at the end.
  OutputFolder(std::filesystem::path source, std::vector<Product> products,
               const std::filesystem::path& output, const QuantizeOptions& options,
               FileClaims& claims, Monitor monitor,
               const std::vector<std::filesystem::path>& written_anew = {});

  /// Where to write the file `name`.
  std::filesystem::path stage(const std::filesystem::path& name) const {
    return pending_.stage(name);
  }
  /// `json` appears together with the folder's files.
  void commit(std::optional<PendingFile>& json);

 private:
  std::vector<Companion> plan_files(const QuantizeOptions& options, FileClaims& claims,
                                    const std::vector<std::filesystem::path>& written_anew) const;
  void spare_other_files(std::vector<Companion>& companions) const;

  std::filesystem::path source_;
  std::filesystem::path output_;
  std::vector<Product> products_;
  Monitor monitor_;
  std::vector<Companion> companions_;
  PendingFolder pending_;
};

/// Quantizes each product with the same options. `claims` holds the files that the caller read.
std::vector<QuantizeReport> quantize_into_folder(const std::filesystem::path& source,
                                                 const std::vector<Product>& products,
                                                 const std::filesystem::path& output,
                                                 const QuantizeOptions& options, FileClaims& claims,
                                                 const Monitor& monitor);

}  // namespace onnxq
