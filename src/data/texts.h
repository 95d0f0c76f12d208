// Samples made from passages of text.
#pragma once

#include "data/reader.h"
#include "data/spool.h"

namespace onnxq {

/// The tokenizer.json that `options` names, else the one beside `model`. Empty if there is none.
std::filesystem::path find_tokenizer(const TextOptions& options,
                                     const std::filesystem::path& model);

/// One sample a passage of `file`, which is UTF-8. They are all tokenized now.
Reader read_texts(const SourceFile& file, const SampleOptions& options, const InputSpecs& inputs,
                  const std::filesystem::path& model, const Monitor& monitor);

}  // namespace onnxq
