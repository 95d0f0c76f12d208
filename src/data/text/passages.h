// Telling files of text from files of tensors. The Python files beside this one read the text.
#pragma once

#include "data/reader.h"
#include "data/spool.h"

namespace onnxq {

/// The names that data sets give to a column of text, or to two that make a pair, in lower case.
/// The first entry that a table has is taken.
const std::vector<std::vector<std::string>>& usual_text_columns();

/// By its name or its first bytes: CSV, TSV, Parquet or Arrow.
bool is_table(const SourceFile& file);
/// Parquet or Arrow, which must not be decoded as text.
bool is_binary_table(const SourceFile& file);
/// Whether the file starts as a JSON array of objects or strings does.
bool is_json_array(const SourceFile& file);

/// Whether the file, which is UTF-8, holds text and not JSON Lines of tensors for `inputs`.
bool holds_passages(const SourceFile& file, const InputSpecs& inputs);

/// Those of a folder's `files` that hold text, without licences, vocabularies and settings.
std::vector<std::filesystem::path> find_text_files(const std::vector<std::filesystem::path>& files,
                                                   const InputSpecs& inputs,
                                                   bool has_named_columns);

}  // namespace onnxq
