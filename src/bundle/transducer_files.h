// The speech recognizers that icefall exports for sherpa-onnx: `encoder-epoch-99-avg-1.onnx` with a
// decoder and a joiner of like names, or one CTC model.
#pragma once

#include <filesystem>
#include <optional>

namespace onnxq {

enum class TransducerPart { encoder, decoder, joiner };

struct TransducerFiles {
  TransducerPart role;  ///< That of the model that was asked about.
  std::filesystem::path encoder;
  std::filesystem::path decoder;  ///< This and the joiner are empty for an encoder.
  std::filesystem::path joiner;
};

/// Nothing unless the encoder's metadata names one of icefall's architectures.
std::optional<TransducerFiles> find_transducer(const std::filesystem::path& model);

}  // namespace onnxq
