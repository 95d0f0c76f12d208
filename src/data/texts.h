// Samples made from passages of text.
#pragma once

#include "data/reader.h"
#include "data/spool.h"

namespace onnxq {

/// The tokenizer.json that `options` names, else the one beside `model`. Empty if there is none.
std::filesystem::path find_tokenizer(const TextOptions& options,
                                     const std::filesystem::path& model);

/// One sample a passage of `files`, which are the file or lie in the folder `shown`. The passages
/// that `options` asks for are chosen and tokenized now.
Reader read_texts(std::vector<SourceFile> files, const std::filesystem::path& shown,
                  const SampleOptions& options, const InputSpecs& inputs,
                  const std::filesystem::path& model, const Monitor& monitor);

}  // namespace onnxq
