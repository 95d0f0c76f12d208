// What holds for every parser of samples and statistics. tests/fuzz goes much further.
#include <random>

#include "calibrate/statistics_file.h"
#include "data/image/decode.h"
#include "data/image/paddle_config.h"
#include "data/json_sample.h"
#include "data/npz.h"
#include "image_files.h"
#include "sample_files.h"

namespace onnxq {
namespace {

SavedStatistics random_statistics() {
  std::mt19937 random(4);
  std::normal_distribution<float> normal;
  std::vector<float> values(60);
  for (float& value : values) value = normal(random);
  values[0] = 0;
  values[1] = -3e38F;
  return {
      "f00d", 7, {{"a \"é\"", measure(make_tensor({2, 3, 10}, values), 1, true)}, {"unused", {}}}};
}

/// Cuts `valid` short or changes bytes of it. Each result must parse or give an `Error`.
void expect_clean_refusals(const std::string& valid,
                           const std::function<void(const std::string&)>& parse) {
  parse(valid);
  std::mt19937 random(5);
  int refused = 0;
  for (int round = 0; round < 200; ++round) {
    std::string text = valid;
    char& changed = text[random() % text.size()];
    changed = static_cast<char>(changed ^ 1 << random() % 7);
    if (round % 4 == 0) text.resize(random() % text.size());
    try {
      parse(text);
    } catch (const Error&) {
      ++refused;
    }
  }
  EXPECT_GT(refused, 20);
}

TEST(StatisticsFile, RoundTripsExactly) {
  const SavedStatistics saved = random_statistics();
  EXPECT_TRUE(parse_statistics(format_statistics(saved)) == saved);
}

TEST(Parsers, RefuseDamagedInputWithAnError) {
  const Tensor tensor = make_tensor<float>({2, 2}, {1, 2, 3, 4});
  expect_clean_refusals(format_npy(tensor), [](const auto& text) { parse_npy(bytes_of(text)); });
  expect_clean_refusals(format_npz({{"x", tensor}}),
                        [](const auto& text) { NpzArchive(bytes_of(text)).read(0); });
  expect_clean_refusals(R"({"x": {"shape": [2, 1], "values": [[NaN], [-1e3]]}, "y": [1, true]})",
                        [](std::string text) { parse_json_sample(text, {}); });
  expect_clean_refusals(bmp_file(3, 2, 4, 0, "12345678"),
                        [](const auto& text) { decode_image(bytes_of(text)); });
  expect_clean_refusals(std::string(kDetectorConfig), parse_paddle_config);
  expect_clean_refusals(format_statistics(random_statistics()), parse_statistics);
}

}  // namespace
}  // namespace onnxq
