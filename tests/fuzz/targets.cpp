// A libFuzzer target for each parser, chosen with --target=NAME. A parser may return or throw an
// `Error`; anything else is a finding.
#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <fstream>

#include "calibrate/statistics_file.h"
#include "data/arrays.h"
#include "data/image/decode.h"
#include "data/image/paddle_config.h"
#include "data/image/preprocess.h"
#include "data/jsonl.h"
#include "data/npz.h"
#include "data/streams.h"
#include "numerics/range_selection.h"

namespace onnxq {
namespace {

const InputSpecs kInputs = {{"x", DataType::float32, Shape{-1, -1}},
                            {"ids", DataType::int64, {}, true}};

SourceFile on_disk(Bytes data) {
  static const TemporaryPath folder = TemporaryPath::folder();
  const SourceFile file{folder.path() / "input"};
  std::ofstream(file.path, std::ios::binary) << as_text(data);
  return file;
}

void load_some(const Reader& reader) {
  for (size_t i = 0; i < std::min<size_t>(reader.size, 4); ++i) reader.load(i);
}

void fuzz_npy(Bytes data) {
  const Tensor tensor = parse_npy(data);
  const std::string again = format_npy(tensor);
  if (!std::ranges::equal(parse_npy(std::as_bytes(std::span(again))).bytes(), tensor.bytes()))
    std::abort();
  parse_npy_row(data, 1);
}

void fuzz_npz(Bytes data) { load_some(read_stacked_arrays(on_disk(data), kInputs)); }

void fuzz_jsonl(Bytes data) {
  load_some(read_jsonl(on_disk(data), data.size() % 2 == 0 ? kInputs : InputSpecs{}));
}

void fuzz_image(Bytes data) {
  preprocess(decode_image(data), {.geometry = Geometry::letterbox, .height = 5, .width = 7});
}

void fuzz_yaml(Bytes data) { describe_recipe(parse_paddle_config(std::string(as_text(data)))); }

void fuzz_statistics(Bytes data) {
  const SavedStatistics saved = parse_statistics(as_text(data));
  if (parse_statistics(format_statistics(saved)) != saved) std::abort();
  for (const auto& [name, seen] : saved.tensors) {
    if (seen.range.width() > 0) percentile_range(seen.histogram, seen.range, 99);
  }
}

using Target = void (*)(Bytes);

constexpr auto kTargets = std::to_array<Choice<Target>>({
    {"npy", fuzz_npy},
    {"npz", fuzz_npz},
    {"jsonl", fuzz_jsonl},
    {"streams", [](Bytes data) { parse_streams(std::string(as_text(data))); }},
    {"image", fuzz_image},
    {"exif", [](Bytes data) { exif_orientation(data); }},
    {"yaml", fuzz_yaml},
    {"statistics", fuzz_statistics},
});

Target chosen = nullptr;

}  // namespace
}  // namespace onnxq

// NOLINTBEGIN(readability-identifier-naming): libFuzzer's names.
extern "C" int LLVMFuzzerInitialize(int* count, char*** arguments) {
  using namespace onnxq;
  std::string names;
  for (const auto& [name, target] : kTargets) {
    const std::string flag = "--target=" + std::string(name);
    if (std::count(*arguments, *arguments + *count, flag) > 0) chosen = target;
    names += "  " + flag + "\n";
  }
  if (chosen) return 0;
  fmt::print(stderr, "Give one of\n{}", names);
  std::exit(2);
}

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  try {
    onnxq::chosen(std::as_bytes(std::span(data, size)));
  } catch (const onnxq::Error&) {
    return 0;
  }
  return 0;
}
// NOLINTEND(readability-identifier-naming)
