// Small image files and configurations, built by hand.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace onnxq {

/// A Windows bitmap. Up to 8 bits, it has a palette whose entry N has a red of N.
inline std::string bmp_file(int width, int height, int bits, int compression,
                            const std::string& data) {
  const int colours = bits <= 8 ? 1 << bits : 0;
  std::string file = "BM";
  const auto add = [&](int word) {
    for (int shift = 0; shift < 32; shift += 8) file += static_cast<char>(word >> shift & 0xff);
  };
  for (const int word : {0, 0, 54 + 4 * colours, 40, width, height, bits << 16 | 1, compression}) {
    add(word);
  }
  file.resize(54);
  for (int entry = 0; entry < colours; ++entry) add(entry << 16);
  return file + data;
}

/// Every pixel is red 10, green 20, blue 30.
inline std::string plain_bmp(int width, int height) {
  std::string data;
  for (int i = 0; i < width * height; ++i) data += {30, 20, 10, 0};
  return bmp_file(width, height, 32, 0, data);
}

/// Orientation 6: to be turned clockwise.
constexpr std::string_view kTurnedExif{"Exif\0\0MM\0*\0\0\0\x08\0\1\1\x12\0\3\0\0\0\1\0\6\0\0", 28};

constexpr std::string_view kDetectorConfig = R"(Global:
  model_name: PP-OCRv5_mobile_det
PreProcess:
  transform_ops:
  - DecodeImage: {channel_first: false, img_mode: BGR}
  - DetLabelEncode: null
  - DetResizeForTest:
      resize_long: 960
  - NormalizeImage:
      mean: [0.485, 0.456, 0.406]
      scale: 1./255.
      std: [0.229, 0.224, 0.225]
  - ToCHWImage: null
)";

}  // namespace onnxq
