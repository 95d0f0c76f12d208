// Samples in a JSON Lines file, one a line.
#pragma once

#include "data/reader.h"
#include "data/spool.h"

namespace onnxq {

/// Finds the lines now and parses each when it is loaded.
Reader read_jsonl(const SourceFile& source, const InputSpecs& inputs);

}  // namespace onnxq
