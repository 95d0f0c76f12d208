// Files that people give as samples, but that onnxq does not read.
#pragma once

#include "data/spool.h"

namespace onnxq {

/// Throws if the file is of such a kind, with what it is and how to convert it.
void refuse_foreign_file(const SourceFile& file);

/// The same by the name alone, for the files of a folder. Empty if the kind is not known.
std::string describe_foreign_name(const std::filesystem::path& file);

}  // namespace onnxq
