#include "bundle/transducer_files.h"

#include "graph/io.h"

namespace onnxq {
namespace fs = std::filesystem;
namespace {

bool is_icefall_encoder(const fs::path& model) {
  if (std::error_code ignored; !fs::is_regular_file(model, ignored)) return false;
  std::map<std::string, std::string> metadata = load_metadata(model);
  // A few were trained on Whisper's features, and say so.
  return is_one_of(metadata["model_type"],
                   {"conformer", "lstm", "zipformer", "zipformer2", "zipformer2_ctc"}) &&
         is_one_of(metadata["feature"], {"", "fbank"});
}

}  // namespace

std::optional<TransducerFiles> find_transducer(const fs::path& model) {
  const std::string name = model.filename().string();
  for (const auto& [word, role] :
       {std::pair<std::string_view, TransducerPart>{"decoder", TransducerPart::decoder},
        {"joiner", TransducerPart::joiner}}) {
    const size_t place = name.find(word);
    if (place == std::string::npos) continue;
    const size_t length = word.size();
    const auto sibling = [&](std::string_view other) {
      return model.parent_path() / std::string(name).replace(place, length, other);
    };
    if (!is_icefall_encoder(sibling("encoder"))) return std::nullopt;
    return TransducerFiles{role, sibling("encoder"), sibling("decoder"), sibling("joiner")};
  }
  if (!is_icefall_encoder(model)) return std::nullopt;
  return TransducerFiles{TransducerPart::encoder, model};
}

}  // namespace onnxq
