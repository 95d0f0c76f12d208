#include "data/arrays.h"

#include <algorithm>

#include "data/fit.h"
#include "data/limits.h"
#include "data/npz.h"

namespace onnxq {
namespace fs = std::filesystem;
namespace {

Sample read_array_file(const fs::path& path, const InputSpecs& inputs) {
  const MappedFile file = map_file(path);
  if (!is_npz(file.bytes)) return {{"", parse_npy(file.bytes)}};
  const NpzArchive archive(file.bytes);
  Sample sample;
  for (size_t i = 0; i < archive.names().size(); ++i) {
    const std::string& name = archive.names()[i];
    const auto read = [&] { return archive.read(i); };
    sample.push_back(
        {name, is_wanted(name, inputs) ? blaming("array " + quote(name), read) : Tensor{}});
  }
  return sample;
}

struct StoredArray {
  std::string name;
  size_t index = 0;  ///< In its archive.
  Shape shape;
  std::optional<Shape> wanted;  ///< What the model takes.
  SourceFile npy;

  bool fits_whole() const { return !wanted || shape_fits(shape, *wanted); }
  bool has_fixed_first_axis() const { return wanted && !wanted->empty() && wanted->front() >= 0; }

  /// The first axis is an extra one or stands for the batch. Other arrays go with every sample.
  bool is_stacked() const {
    if (shape.empty() || !wanted) return !shape.empty();
    if (shape.size() != wanted->size()) return shape.size() == wanted->size() + 1;
    return !(has_fixed_first_axis() && fits_whole());
  }
};

std::vector<StoredArray> list_arrays(const SourceFile& source, const InputSpecs& inputs) {
  std::vector<StoredArray> arrays;
  const auto add = [&](const std::string& name, size_t index, const NpyHeader& header) {
    const InputSpec* input = find_input(name, inputs);
    arrays.push_back({name, index, header.shape, input ? input->shape : std::nullopt, source});
  };
  const MappedFile file = map_file(source.path);
  if (!is_npz(file.bytes)) {
    add("", 0, parse_npy_header(file.bytes, file.bytes.size()));
    return arrays;
  }
  const NpzArchive archive(source.path);
  Sample names;
  for (size_t i = 0; i < archive.names().size(); ++i) {
    const std::string& name = names.emplace_back(archive.names()[i]).name;
    if (!is_wanted(name, inputs)) continue;
    add(name, i, blaming("array " + quote(name), [&] { return archive.header(i); }));
  }
  require_inputs(names, inputs);
  return arrays;
}

bool is_one_sample(const std::vector<StoredArray>& arrays) {
  if (std::ranges::none_of(arrays, &StoredArray::is_stacked)) return true;
  const auto is_list = [](const StoredArray& array) { return array.shape.size() <= 1; };
  const auto sets_the_batch = [&](const StoredArray& array) {
    return !is_list(array) && (array.shape[0] == 1 || array.has_fixed_first_axis());
  };
  return std::ranges::all_of(arrays, &StoredArray::fits_whole) &&
         (std::ranges::all_of(arrays, is_list) || std::ranges::any_of(arrays, sets_the_batch));
}

size_t count_rows(const std::vector<StoredArray>& arrays) {
  const StoredArray& first = *std::ranges::find_if(arrays, &StoredArray::is_stacked);
  for (const StoredArray& array : arrays) {
    if (!array.is_stacked()) continue;
    if (checked_size(array.shape) == 0U) {
      fail("an array of shape {} holds no samples", format_shape(array.shape));
    }
    if (array.shape[0] != first.shape[0]) {
      fail("array {} has {} samples, but {} has {}; stack the same number on each first axis",
           quote(array.name), array.shape[0], quote(first.name), first.shape[0]);
    }
  }
  return first.shape[0];
}

/// Compressed data cannot be read from the middle, so each array is inflated once, to disk.
void inflate_arrays(const SourceFile& source, std::vector<StoredArray>& arrays) {
  if (!is_npz(map_file(source.path).bytes)) return;
  const NpzArchive archive(source.path);
  uint64_t total = 0;
  for (const StoredArray& array : arrays) total += archive.inflated_size(array.index);
  if (total > kMostInflatedBytes) {
    fail("its arrays inflate to {}, over the limit of {}; save fewer samples", format_bytes(total),
         format_bytes(kMostInflatedBytes));
  }
  for (StoredArray& array : arrays) {
    array.npy =
        spool(source.shown, [&](const ByteSink& sink) { archive.extract(array.index, sink); });
  }
}

Tensor read_row(const StoredArray& array, size_t row) {
  // Mapped anew for each row, so that the rows already read do not count as memory in use.
  const MappedFile file = map_file(array.npy.path);
  if (!array.is_stacked()) return parse_npy(file.bytes);
  Tensor tensor = parse_npy_row(file.bytes, row);
  const bool has_own_batch = array.wanted ? array.wanted->size() < array.shape.size()
                                          : tensor.rank() >= 4 && tensor.shape[0] == 1;
  if (!has_own_batch) tensor.shape.insert(tensor.shape.begin(), 1);
  return tensor;
}

Reader open_stacked_arrays(const SourceFile& file, const InputSpecs& inputs) {
  std::vector<StoredArray> arrays = list_arrays(file, inputs);
  if (is_one_sample(arrays)) {
    return {1, [file, inputs](size_t) { return read_array_file(file.path, inputs); },
            [file](size_t) { return file.shown.string(); }};
  }
  const size_t rows = count_rows(arrays);
  inflate_arrays(file, arrays);
  const auto load = [arrays](size_t row) {
    Sample sample;
    for (const StoredArray& array : arrays) sample.push_back({array.name, read_row(array, row)});
    return sample;
  };
  return {rows, load,
          [file](size_t row) { return fmt::format("{}[{}]", file.shown.string(), row); }};
}

}  // namespace

bool is_npz(Bytes file) { return as_text(file).starts_with("PK"); }

Reader read_array_files(std::vector<fs::path> files, const InputSpecs& inputs) {
  return read_files(std::move(files),
                    [inputs](const fs::path& path) { return read_array_file(path, inputs); });
}

Reader read_stacked_arrays(const SourceFile& file, const InputSpecs& inputs) {
  return blaming_samples(
      blaming(quote_path(file.shown), [&] { return open_stacked_arrays(file, inputs); }));
}

}  // namespace onnxq
