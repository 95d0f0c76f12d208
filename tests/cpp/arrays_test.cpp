#include <random>

#include "data/npz.h"
#include "sample_files.h"

namespace onnxq {
namespace {
using namespace std::string_literals;
using testing::ElementsAre;
using testing::HasSubstr;
using Arrays = SampleFiles;

std::string npy_file(std::string_view dictionary, std::string_view data) {
  return "\x93NUMPY\x01\x00"s + static_cast<char>(dictionary.size()) + '\0' +
         std::string(dictionary) + std::string(data);
}

Tensor counting(Shape shape) {
  std::vector<float> values(*checked_size(shape));
  std::ranges::generate(values, [next = 0.F]() mutable { return next++; });
  return make_tensor(std::move(shape), std::move(values));
}

TEST(Npy, ReadsBigEndianColumnMajorDataWholeAndByRow) {
  const std::string file = npy_file("{'descr': '>i2', 'fortran_order': True, 'shape': (2L, 3L)}",
                                    "\0\1\0\4\0\2\0\5\0\3\1\6"s);
  EXPECT_THAT(parse_npy(bytes_of(file)).values<int16_t>(), ElementsAre(1, 2, 3, 4, 5, 262));
  EXPECT_THAT(parse_npy_row(bytes_of(file), 1).values<int16_t>(), ElementsAre(4, 5, 262));
}

TEST(Npy, SaysWhyAFileIsRefused) {
  const auto parsing = [](std::string_view dictionary, std::string_view data = "") {
    return [file = npy_file(dictionary, data)] { parse_npy(bytes_of(file)); };
  };
  EXPECT_THAT(parsing("{'descr': '|O', 'shape': (1,)}"), fails_with("pickled"));
  EXPECT_THAT(parsing("{'descr': '<M8', 'shape': (1,)}"), fails_with("`<M8`"));
  EXPECT_THAT(parsing("{'descr': [('a', '<f4')], 'shape': (1,)}"), fails_with("structured"));
  EXPECT_THAT(parsing("{'descr': '|u1', 'shape': (99999999999,)}"), fails_with("cut short"));
  EXPECT_THAT(parsing("{'descr': '|u1', 'shape': (1,)}", "ab"), fails_with("one array"));
  EXPECT_THAT(parsing("{'descr': '|u1', 'shape': (-1,)}"), fails_with("damaged"));
}

TEST(Npy, RoundTripsRandomTensorsAloneAndInAnArchive) {
  std::mt19937 random(1);
  for (int type = 1; type <= static_cast<int>(DataType::uint64); ++type) {
    if (!is_numeric(static_cast<DataType>(type))) continue;
    Shape shape(random() % 4);
    for (int64_t& extent : shape) extent = static_cast<int64_t>(random() % 5);
    const TensorBuffer buffer = allocate_tensor(static_cast<DataType>(type), shape);
    for (std::byte& value : buffer.bytes) value = static_cast<std::byte>(random() % 2);
    const std::string archive = format_npz({{"a/b:0", buffer.tensor}});
    EXPECT_THAT(NpzArchive(bytes_of(archive)).names(), ElementsAre("a/b:0"));
    for (const Tensor& read :
         {parse_npy(bytes_of(format_npy(buffer.tensor))), NpzArchive(bytes_of(archive)).read(0)}) {
      EXPECT_EQ(read.type, buffer.tensor.type);
      EXPECT_EQ(read.shape, shape);
      EXPECT_TRUE(std::ranges::equal(read.bytes(), buffer.bytes));
    }
  }
}

TEST(Npz, NoticesAChangedValue) {
  std::string archive = format_npz({{"x", make_vector<uint8_t>({'a', 'b', 'c'})}});
  archive[archive.find("abc")] = 'z';
  EXPECT_THAT([&] { NpzArchive(bytes_of(archive)).read(0); }, fails_with("CRC"));
}

TEST_F(Arrays, ReadsAFolderInNameOrderAndFitsEachFile) {
  write("b.npz", format_npz({{"label", counting({1})}, {"x", make_tensor<double>({1, 1}, {3})}}));
  write("a.NPY", format_npy(make_vector<int16_t>({1, 2})));
  write("c.npz", format_npz({{"arr_0", counting({2, 2})}}));
  write("._a.npy", "resource fork");
  write("labels.txt", "");
  const Samples samples = open(folder);
  ASSERT_EQ(samples->size(), 3U);
  const NamedTensor first = samples->load(0).at(0);
  EXPECT_EQ(first.name, "x");
  EXPECT_THAT(first.tensor.shape, ElementsAre(1, 2));
  EXPECT_THAT(first.tensor.values<float>(), ElementsAre(1, 2));
  EXPECT_THAT(numbers(samples->load(1).at(0).tensor), ElementsAre(3));
  EXPECT_THAT(samples->load(2).at(0).tensor.shape, ElementsAre(2, 2));
  EXPECT_THAT(heard, HasSubstr("skipped 1 other file (`.txt`)"));
  options.max_samples = 2;
  EXPECT_EQ(open(folder)->size(), 2U);
}

TEST_F(Arrays, NamesTheFileThatDoesNotFit) {
  EXPECT_THAT(reading(folder), fails_with(folder.string(), "no samples"));
  write("a.npy", format_npy(make_tensor<float>({1, 1, 1}, {0.5})));
  EXPECT_THAT(reading(folder), fails_with("a.npy", "`x`", "[1,1,1]", "[?,?]"));
  inputs = {{"x", DataType::int64}};
  EXPECT_THAT(reading(folder), fails_with("a.npy", "float32", "int64"));
  inputs.push_back({"y", DataType::int64});
  EXPECT_THAT(reading(folder), fails_with("a.npy", "`x`", "`y`", ".npz"));
  EXPECT_THAT(reading(write("b.npz", format_npz({{"x", counting({2})}, {"z", counting({2})}}))),
              fails_with("b.npz", "`y` is missing", "`z`"));
}

TEST_F(Arrays, SplitsAStackWithOrWithoutItsOwnBatchAxis) {
  for (const Shape& shape : {Shape{3, 2}, Shape{3, 1, 2}}) {
    const Samples samples = open(write("stack.npy", format_npy(counting(shape))));
    ASSERT_EQ(samples->size(), 3U);
    EXPECT_THAT(samples->load(2)[0].tensor.shape, ElementsAre(1, 2));
    EXPECT_THAT(numbers(samples->load(2)[0].tensor), ElementsAre(4, 5));
  }
  EXPECT_EQ(open(write("one.npy", format_npy(counting({5}))))->size(), 1U);
}

TEST_F(Arrays, SharesAnUnstackedArrayAndRefusesUnequalStacks) {
  inputs.push_back({"rate", DataType::int64, Shape{}});
  const Samples samples =
      open(write("a.npz", format_npz({{"x", counting({3, 2})}, {"rate", make_scalar(8)}})));
  ASSERT_EQ(samples->size(), 3U);
  EXPECT_THAT(samples->load(2)[1].tensor.values<int64_t>(), ElementsAre(8));
  EXPECT_THAT(
      reading(write("b.npz", format_npz({{"x", counting({3, 2})}, {"rate", counting({2})}}))),
      fails_with("b.npz", "`rate` has 2 samples", "`x` has 3"));
}

TEST_F(Arrays, GroupsSamplesForAFixedBatchAndFillsUpTheLast) {
  inputs[0].shape = {2, 2};
  const Samples samples = open(write("stack.npy", format_npy(counting({3, 2}))));
  ASSERT_EQ(samples->size(), 2U);
  EXPECT_THAT(numbers(samples->load(0)[0].tensor), ElementsAre(0, 1, 2, 3));
  EXPECT_THAT(numbers(samples->load(1)[0].tensor), ElementsAre(4, 5, 0, 1));
  EXPECT_THAT(heard, HasSubstr("batches of 2"));
}

TEST_F(Arrays, WarnsAboutFewOrIdenticalSamplesOnly) {
  std::vector<Sample> samples(6, {{"", counting({2})}});
  open(make_samples(samples));
  EXPECT_THAT(std::exchange(heard, ""), HasSubstr("all 6 samples"));
  open(make_samples({samples[0]}));
  EXPECT_THAT(std::exchange(heard, ""), HasSubstr("only 1 sample"));
  samples.back() = {{"", counting({3})}};
  open(make_samples(samples));
  EXPECT_EQ(heard, "");
}

}  // namespace
}  // namespace onnxq
