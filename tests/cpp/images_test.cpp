// Agreement with Pillow on real files of every format is tested in tests/python/test_images.py.
#include <set>

#include "data/image/decode.h"
#include "data/image/paddle_config.h"
#include "image_files.h"
#include "sample_files.h"

namespace onnxq {
namespace {
using namespace std::string_literals;
using testing::ElementsAre;
using testing::FloatEq;
using testing::HasSubstr;
using testing::Not;

class Images : public SampleFiles {
 protected:
  Images() { inputs[0].shape = {1, 3, -1, -1}; }

  Shape shape_for(int width, int height) {
    return open(write("a.bmp", plain_bmp(width, height)))->load(0)[0].tensor.shape;
  }
};

/// The red channel of a file whose palette entry N has a red of N.
std::vector<int> reds(const std::string& file) {
  const Image image = decode_image(bytes_of(file));
  std::vector<int> result;
  for (size_t i = 0; i < image.pixels.size(); i += 3) result.push_back(image.pixels[i]);
  return result;
}

TEST(Bmp, ReadsPackedRowsInBothDirections) {
  const std::string rows = "\x12\x30\0\0\x45\x60\0\0"s;
  EXPECT_THAT(reds(bmp_file(3, 2, 4, 0, rows)), ElementsAre(4, 5, 6, 1, 2, 3));
  EXPECT_THAT(reds(bmp_file(3, -2, 4, 0, rows)), ElementsAre(1, 2, 3, 4, 5, 6));
  EXPECT_THAT(reds(bmp_file(2, 1, 16, 0, "\0\x7c\xff\x03"s)), ElementsAre(255, 0));
}

TEST(Bmp, ReadsRunsLiteralsAndMoves) {
  EXPECT_THAT(reds(bmp_file(5, 2, 8, 1, "\2\7\0\3\1\2\3\0\0\0\0\2\3\0\2\5\0\1"s)),
              ElementsAre(0, 0, 0, 5, 5, 7, 7, 1, 2, 3));
  EXPECT_THAT(reds(bmp_file(6, 1, 4, 2, "\3\x12\0\3\x34\x50\0\1"s)), ElementsAre(1, 2, 1, 3, 4, 5));
}

TEST(Bmp, RefusesAHugeOrShortFile) {
  EXPECT_THAT([] { reds(bmp_file(99999, 99999, 8, 1, "")); }, fails_with("megapixels"));
  EXPECT_THAT([] { reds(bmp_file(9, 9, 24, 0, "abc")); }, fails_with("cut short"));
}

TEST(Exif, FindsTheOrientationAndIgnoresADamagedBlock) {
  EXPECT_EQ(exif_orientation(bytes_of(kTurnedExif)), 6);
  for (size_t size = 0; size < kTurnedExif.size(); ++size) {
    EXPECT_EQ(exif_orientation(bytes_of(kTurnedExif.substr(0, size))), 1);
  }
}

TEST_F(Images, NeverGuessesThePreprocessing) {
  write("a.bmp", plain_bmp(4, 4));
  inputs[0].shape = {1, 3, 640, 640};
  EXPECT_THAT(reading(folder), fails_with("preprocessor_config.json", "--scale"));
  options.images.mean = {0.5};
  EXPECT_THAT(reading(folder), fails_with("--scale"));
  options.images.scale = "1";
  open(folder);
  EXPECT_THAT(heard, HasSubstr("stretch to 640x640"));
  EXPECT_THAT(heard, HasSubstr("from 0 to 255, and a mean of 0.5"));
  options.images.size = "320";
  EXPECT_THAT(reading(folder), fails_with("--size is 320x320", "[640,640]"));
}

TEST_F(Images, TakesSizeLayoutAndTypeFromTheModel) {
  write("a.bmp", plain_bmp(4, 4));
  options.images = {
      .scale = "1/10", .mean = {1, 0, 0}, .deviation = {2}, .channel_order = ChannelOrder::bgr};
  inputs[0].shape = {-1, 2, 1, 3};
  EXPECT_THAT(open(folder)->load(0)[0].tensor.values<float>(),
              ElementsAre(1, 1, FloatEq(0.5), 1, 1, FloatEq(0.5)));
  options.images = {.preset = ImagePreset::imagenet};
  inputs[0] = {"x", DataType::uint8, Shape{1, 1, 2}};
  EXPECT_THAT(open(folder)->load(0)[0].tensor.values<uint8_t>(), ElementsAre(18, 18));
  inputs[0].shape = {1, 4, 8, 8};
  EXPECT_THAT(reading(folder), fails_with("[1,4,8,8]", "not an image"));
}

TEST_F(Images, SizesOcrInputsAsPaddleDoes) {
  options.images.preset = ImagePreset::ppocr_det;
  EXPECT_THAT(shape_for(1920, 160), ElementsAre(1, 3, 64, 960));  // 2.5 strides round to even.
  EXPECT_THAT(shape_for(112, 5), ElementsAre(1, 3, 32, 128));
  options.images.preset = ImagePreset::ppocr_rec;
  EXPECT_THAT(shape_for(60, 20), ElementsAre(1, 3, 48, 320));
  EXPECT_THAT(shape_for(201, 20), ElementsAre(1, 3, 48, 482));
  EXPECT_THAT(shape_for(900, 2), ElementsAre(1, 3, 48, 3200));
  EXPECT_THAT(heard, Not(HasSubstr("lines of text")));
  shape_for(30, 30);
  EXPECT_THAT(heard, HasSubstr("lines of text"));
}

TEST_F(Images, DrawsRepeatablyFromAllClassesAndSkipsBadFilesOnRequest) {
  options.images = {.size = "2", .scale = "1"};
  for (int i = 0; i < 40; ++i) write(fmt::format("{}/{}.BMP", i / 10, i), plain_bmp(1, 1));
#ifndef _WIN32  // There, libstdc++ cannot make links.
  std::filesystem::create_directory_symlink(folder, folder / "0/loop");
#endif
  EXPECT_EQ(open(folder)->size(), 40U);
  const auto drawn = [&](uint64_t seed) {
    options.max_samples = 8;
    options.seed = seed;
    const Samples samples = open(folder);
    std::set<std::filesystem::path> paths;
    for (size_t i = 0; i < samples->size(); ++i) paths.insert(samples->describe(i));
    return paths;
  };
  EXPECT_EQ(drawn(0).size(), 8U);
  EXPECT_EQ(drawn(0), drawn(0));
  EXPECT_NE(drawn(0), drawn(1));
  EXPECT_NE(drawn(0).begin()->parent_path(), drawn(0).rbegin()->parent_path());

  options.max_samples.reset();
  write("2/broken.jpg", "\xff\xd8\xff\xe0");
  EXPECT_THAT(reading(folder), fails_with("broken.jpg", "--skip-bad"));
  options.skip_bad = true;
  EXPECT_EQ(open(folder)->size(), 40U);
  EXPECT_THAT(heard, HasSubstr("skipped 1 unreadable sample"));
}

std::string describe_config(const std::string& name, const std::string& steps) {
  return describe_recipe(parse_paddle_config(
      fmt::format("Global: {{model_name: {}}}\nPreProcess:\n  transform_ops: [{}]", name, steps)));
}

TEST(PaddleConfig, ReadsDetectorsRecognizersAndClassifiers) {
  EXPECT_EQ(describe_recipe(parse_paddle_config(std::string(kDetectorConfig))),
            describe_recipe(preset_recipe(ImagePreset::ppocr_det)));
  EXPECT_THAT(describe_config("other", "DetResizeForTest: null, NormalizeImage: null"),
              HasSubstr("short side at least 736"));
  EXPECT_THAT(describe_config("PP-OCRv6_small_det", "DetResizeForTest: null, NormalizeImage: null"),
              HasSubstr("long side at most 960"));
  EXPECT_THAT(describe_config(
                  "r", "DecodeImage: {img_mode: RGB}, RecResizeImg: {image_shape: [3, 32, 100]}"),
              HasSubstr("height 32, padded to at least 100 wide, opencv interpolation, rgb"));
  EXPECT_THAT(describe_config("c", "ResizeImage: {size: [160, 80]}, NormalizeImage: {scale: 0.5}"),
              HasSubstr("stretch to 80x160, opencv interpolation, rgb, scale 1/2"));
}

TEST(PaddleConfig, RefusesWhatItCannotFollow) {
  const auto parsing = [](const std::string& steps) {
    return [=] { describe_config("m", steps); };
  };
  EXPECT_THAT(parsing("Sharpen: null"), fails_with("line 3", "`Sharpen`"));
  EXPECT_THAT(parsing("DetResizeForTest: null"), fails_with("normalizes"));
  EXPECT_THAT(parsing("NormalizeImage: {scale: os.exit()}"), fails_with("line 3", "`os.exit()`"));
  EXPECT_THAT(parsing("NormalizeImage: {mean: [1, 2]}"), fails_with("list of 3"));
  EXPECT_THAT(parsing("ResizeImage: {size: 8, interpolation: area}"),
              fails_with("line 3", "`area` of cv2"));
  EXPECT_THAT(parsing("ResizeImage: {size: 8, backend: gpu}"), fails_with("cv2 or pil"));
  EXPECT_THAT(parsing("{"), fails_with("not valid YAML"));
}

}  // namespace
}  // namespace onnxq
