// Paired streams: `NAME=PATH,NAME=PATH`, a source for each input, read side by side.
#pragma once

#include "data/reader.h"

namespace onnxq {

struct Stream {
  std::string name;
  std::filesystem::path path;
};

/// Nothing if `text` is a plain path. A path that exists may hold `=` and `,`, in a stream too.
std::vector<Stream> parse_streams(const std::string& text);

using OpenPath = std::function<Reader(const std::filesystem::path&, const InputSpecs&)>;

Reader read_streams(const std::vector<Stream>& streams, const InputSpecs& inputs,
                    const OpenPath& open);

}  // namespace onnxq
