#include <fmt/ranges.h>

#include <cmath>
#include <random>

#include "data/json_sample.h"
#include "data/npy.h"
#include "data/text_file.h"
#include "sample_files.h"

namespace onnxq {
namespace {
using testing::ElementsAre;
using testing::HasSubstr;
using Jsonl = SampleFiles;

Tensor parse(std::string line, DataType type = DataType::float32) {
  return parse_json_sample(line, {{"x", type}}).back().tensor;
}

auto parsing(const std::string& line, DataType type = DataType::float32) {
  return [=] { parse(line, type); };
}

TEST(JsonSample, ReadsEverySpellingOfATensor) {
  for (const char* line : {
           R"({"x": {"shape": [1, 2, 2], "values": [1.0, 2.0, 3.0, 4.0]}})",
           R"({"id": "a", "x": {"values": [1, 2, 3, 4e0], "dtype": "f4", "shape": [1.0, 2, 2]}})",
           R"({"x": {"shape": [1, 2, 2], "values": [[1, 2], [3, 4]]}} )",
           R"({"label": [{"a": null}], "\u0078": [[[1, 2], [3, 4]]]})",
           R"({"shape": [1, 2, 2], "values": [1, 2, 3, 4], "file": "a.png"})",
       }) {
    EXPECT_THAT(parse(line).shape, ElementsAre(1, 2, 2)) << line;
    EXPECT_THAT(parse(line).values<float>(), ElementsAre(1, 2, 3, 4)) << line;
  }
}

TEST(JsonSample, ReadsPythonsWordsAndLargeIntegersExactly) {
  EXPECT_THAT(parse(R"({"x": [NaN, Infinity ,-Infinity, true]})").values<float>(),
              ElementsAre(testing::IsNan(), INFINITY, -INFINITY, 1));
  EXPECT_THAT(parse(R"({"x": [9007199254740993, -2.0]})", DataType::int64).values<int64_t>(),
              ElementsAre(9007199254740993, -2));
  EXPECT_THAT(parsing(R"({"x": [1.5]})", DataType::int64), fails_with("`1.5`", "int64"));
  EXPECT_THAT(parsing(R"({"x": [9223372036854775808]})", DataType::int64), fails_with("int64"));
}

TEST(JsonSample, NamesWhatIsWrongOrAmbiguous) {
  EXPECT_THAT(parsing(R"({"x": {"shape": [2, 3], "values": [1, 2, 3]}})"),
              fails_with("tensor `x`: shape [2,3] expects 6 values, got 3"));
  EXPECT_THAT(parsing(R"({"x": {"shape": [2, 3], "values": [[1, 2], [3, 4], [5, 6]]}})"),
              fails_with("[2,3] contradicts", "[3,2]"));
  EXPECT_THAT(parsing(R"({"x": {"shape": [99999, 99999], "values": []}})"), fails_with("limit"));
  EXPECT_THAT(parsing(R"({"x": {"shape": [-1], "values": [1]}})"), fails_with("negative"));
  EXPECT_THAT(parsing(R"({"x": {"shape": [1], "data": [1]}})"), fails_with("\"values\""));
  EXPECT_THAT(parsing(R"([{"x": [1]}])"), fails_with("starts with `["));
  EXPECT_THAT(parsing(R"({"x": [1]},)"), fails_with("ends in a comma"));
  EXPECT_THAT(parsing(R"({"x": [1, null]})"), fails_with("`null`"));
  EXPECT_THAT(parsing(R"({"x": [1], "x": [2]})"), fails_with("twice"));
  EXPECT_THAT(parsing("{\"x\": " + std::string(99, '[') + std::string(99, ']') + "}"),
              fails_with("nested over the limit"));
  for (const char* ragged : {"[[1, 2], [3]]", "[1, [2]]", "[[1], 2]", "[[], [1]]", "[[], [[]]]"}) {
    EXPECT_THAT(parsing(fmt::format("{{\"x\": {}}}", ragged)), fails_with("differ")) << ragged;
  }
  for (const char* line : {"{", R"({"x": [1, 2)", R"({"x": [1]} {"x": [2]})"}) {
    EXPECT_THAT(parsing(line), fails_with("not one complete JSON object")) << line;
  }
}

TEST(JsonSample, RoundTripsRandomFloatsBitForBit) {
  std::mt19937 random(2);
  std::vector<float> values;
  while (values.size() < 5000) {
    const auto value = std::bit_cast<float>(static_cast<uint32_t>(random()));
    if (std::isfinite(value)) values.push_back(value);
  }
  EXPECT_TRUE(
      std::ranges::equal(parse(fmt::format("{{\"x\": {}}}", values)).values<float>(), values));
}

TEST_F(Jsonl, FindsLinesAcrossBlocksWhateverEndsThem) {
  std::mt19937 random(3);
  const std::array endings = {"\n", "\r\n", "\r"};
  std::string text = "\xef\xbb\xbf";
  std::vector<std::array<uint64_t, 3>> expected;
  for (uint64_t number = 1; number < 60; ++number) {
    text += std::string(1 + random() % 3, ' ');
    const size_t size = random() % 3 == 0 ? 0 : 1 + random() % 100'000;
    const bool comment = random() % 4 == 0;
    if (size > 0 && !comment) expected.push_back({text.size(), size, number});
    text += std::string(size, comment ? '#' : 'x') + endings[random() % 3];
  }
  std::vector<std::array<uint64_t, 3>> found;
  for (const Line& line : index_lines(write("a.txt", text))) {
    found.push_back({line.offset, line.size, line.number});
  }
  EXPECT_EQ(found, expected);
}

TEST_F(Jsonl, ReadsUtf16InBothByteOrders) {
  inputs[0].name = "é木😀";
  std::u16string text = u"\ufeff{\"é木😀\": [1, 2]}\r\n";
  for (int order = 0; order < 2; ++order) {
    const Samples samples = open(write("a.jsonl", as_text(std::as_bytes(std::span(text)))));
    EXPECT_THAT(numbers(samples->load(0)[0].tensor), ElementsAre(1, 2));
    for (char16_t& unit : text) unit = std::byteswap(unit);
  }
}

TEST_F(Jsonl, NamesTheFileAndLine) {
  const auto path = write("a.jsonl", "# first\n{\"x\": [1]}\n\n{\"y\": [1]}");
  EXPECT_THAT(reading(path), fails_with("a.jsonl, line 4", "`x` is missing", "`y`"));
  EXPECT_THAT(reading(write("b.jsonl", "# none\n\n")), fails_with("b.jsonl", "no samples"));
  options.skip_bad = true;
  EXPECT_EQ(open(write("c.jsonl", "{\"x\": [1]}\n{\"x\": [2"))->size(), 1U);
  EXPECT_THAT(heard, HasSubstr("skipped 1 unreadable sample"));
}

TEST_F(Jsonl, ZipsStreamsOfAnyFormatAndPath) {
  inputs = {{"a", DataType::float32}, {"b", DataType::int64, Shape{1, 1}}};
  const auto a = write("lr=1,x.jsonl", "{\"shape\": [1], \"values\": [1]}\n{\"a\": [2]}").string();
  const auto b = write("b.npy", format_npy(make_tensor<int32_t>({2, 1}, {3, 4}))).string();
  const auto streams = [](const std::string& text) { return std::filesystem::path(text); };
  const Sample second = open(streams("a=" + a + ",b=" + b))->load(1);
  EXPECT_THAT(second[0].tensor.values<float>(), ElementsAre(2));
  EXPECT_THAT(second[1].tensor.values<int64_t>(), ElementsAre(4));

  const auto c = write("c.jsonl", "{\"b\": [1]}").string();
  EXPECT_THAT(reading(streams("a=" + a + ",b=" + c)),
              fails_with("stream `b` has 1 samples, expected 2"));
  EXPECT_THAT(reading(streams("a=" + c + ",b=" + c)), fails_with("line 1", "`a` is missing"));
  EXPECT_THAT(reading(streams("b=" + b + "," + c)), fails_with("c.jsonl` is not NAME=PATH"));
  EXPECT_THAT(reading(streams("b=" + b + ",b=" + b)), fails_with("`b` is given twice"));
  EXPECT_THAT(reading(streams("c=" + c)), fails_with("stream `c`", "`a`", "`b`"));
  inputs.pop_back();
  EXPECT_EQ(open(streams(a))->size(), 2U);
}

}  // namespace
}  // namespace onnxq
