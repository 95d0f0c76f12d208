#include "data/recognise.h"

#include <algorithm>
#include <set>

#include "core/containers.h"
#include "data/arrays.h"
#include "data/clips.h"
#include "data/folder.h"
#include "data/image/decode.h"
#include "data/images.h"
#include "data/jsonl.h"
#include "data/streams.h"
#include "data/test_data.h"
#include "data/text/passages.h"
#include "data/text_file.h"
#include "data/texts.h"

namespace onnxq {
namespace fs = std::filesystem;
namespace {

std::string extension_of(const fs::path& path) { return lowercase(path.extension().string()); }

bool is_array_name(const fs::path& path) { return is_one_of(extension_of(path), {".npy", ".npz"}); }

bool is_image_name(const fs::path& path) {
  return is_one_of(extension_of(path),
                   {".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".bmp", ".webp", ".tif", ".tiff"});
}

bool is_audio_name(const fs::path& path) {
  return is_one_of(extension_of(path), {".wav", ".flac", ".ogg", ".oga", ".opus", ".mp3"});
}

std::string describe_files(const std::vector<fs::path>& files) {
  std::set<std::string> kinds;
  for (const fs::path& file : files) {
    kinds.insert(file.has_extension() ? extension_of(file) : file.filename().string());
  }
  return fmt::format("{} ({})", count_of(files.size(), "other file"),
                     quote_list({kinds.begin(), kinds.end()}));
}

std::vector<fs::path> keep_files(const std::vector<fs::path>& files, bool (*keep)(const fs::path&),
                                 const fs::path& folder, const Monitor& monitor) {
  std::vector<fs::path> kept;
  std::vector<fs::path> others;
  for (const fs::path& file : files) (keep(file) ? kept : others).push_back(file);
  if (!others.empty()) {
    note(monitor, fmt::format("skipped {} in {}", describe_files(others), quote_path(folder)));
  }
  return kept;
}

Reader read_folder(const fs::path& folder, const SampleOptions& options, const InputSpecs& inputs,
                   const fs::path& model, const Monitor& monitor) {
  const ImageOptions& images = options.images;
  if (std::vector<fs::path> sets = find_test_data_sets(folder); !sets.empty()) {
    return read_test_data(std::move(sets), inputs);
  }
  // Training tools cache arrays beside the images, so image options say which of the two is meant.
  const std::vector<fs::path> entries = list_folder(folder);
  const bool has_arrays = std::ranges::any_of(entries, is_array_name);
  if (!has_arrays || asks_for_images(images)) {
    const std::vector<fs::path> files = list_tree(folder);
    // Recordings come with cover art, so the more numerous kind is the one that is meant.
    if (!asks_for_images(images) &&
        std::ranges::count_if(files, is_audio_name) > std::ranges::count_if(files, is_image_name)) {
      return read_clips(keep_files(files, is_audio_name, folder, monitor), folder, options, inputs,
                        model, monitor);
    }
    if (std::ranges::any_of(files, is_image_name)) {
      return read_images(keep_files(files, is_image_name, folder, monitor), folder, images, inputs,
                         monitor);
    }
    if (!has_arrays) {
      fail(
          "{} holds no samples{}; give a folder with .npy or .npz files directly in it, a folder "
          "of images or audio, or a .txt or .jsonl file",
          quote_path(folder), files.empty() ? "" : ", only " + describe_files(files));
    }
  }
  return read_array_files(keep_files(entries, is_array_name, folder, monitor), inputs);
}

Reader read_file(const SourceFile& file, const SampleOptions& options, const InputSpecs& inputs,
                 const fs::path& model, const Monitor& monitor) {
  const MappedFile mapped = map_file(file.path);
  const std::string extension = extension_of(file.shown);
  // Prose may begin with the letters that mark an archive or an image, such as PK or BM.
  const Bytes content = extension == ".txt" ? Bytes() : mapped.bytes;
  const std::string_view start = as_text(content).substr(0, 64);
  if (start.starts_with('\x80') || is_one_of(extension, {".pkl", ".pickle", ".pt", ".pth"})) {
    fail("{} is a Python pickle, which is never loaded; save the arrays with numpy.savez",
         quote_path(file.shown));
  }
  if (is_array_name(file.shown) || is_npz(content) || start.starts_with("\x93NUMPY")) {
    return read_stacked_arrays(file, inputs);
  }
  if (!file.folder && (is_image_name(file.shown) || is_image(content))) {
    return read_images({file.path}, file.shown, options.images, inputs, monitor);
  }
  if (is_audio_name(file.shown) && !file.folder)
    return read_clips({file.path}, file.shown, options, inputs, model, monitor);
  if (start.starts_with("\x1f\x8b")) {
    fail("{} is compressed with gzip; unpack it first", quote_path(file.shown));
  }
  if (is_one_of(extension, {".onnx", ".pb", ".csv", ".h5", ".parquet", ".raw", ".bin"})) {
    fail("{} is not a kind of file that holds samples; give .npy, .npz, .jsonl, .txt or a folder",
         quote_path(file.shown));
  }
  const SourceFile text = blaming(quote_path(file.shown), [&] { return as_utf8(file); });
  return holds_passages(text, inputs) ? read_texts(text, options, inputs, model, monitor)
                                      : read_jsonl(text, inputs);
}

}  // namespace

bool holds_samples_of(const fs::path& file, const fs::path& path) {
  const auto is_the_file = [&](const fs::path& other) {
    std::error_code ignored;
    return fs::equivalent(file, other, ignored);
  };
  const auto is_the_sample = [&](const fs::path& entry) {
    return (is_array_name(entry) || is_image_name(entry) || is_audio_name(entry) ||
            extension_of(entry) == ".pb") &&
           is_the_file(entry);
  };
  std::vector<Stream> streams = parse_streams(path.string());
  if (streams.empty()) streams.push_back({"", path});
  return std::ranges::any_of(streams, [&](const Stream& stream) {
    return is_folder(stream.path) ? std::ranges::any_of(list_tree(stream.path), is_the_sample)
                                  : is_the_file(stream.path);
  });
}

Reader read_path(const fs::path& path, const SampleOptions& options, const InputSpecs& inputs,
                 const Monitor& monitor, const fs::path& model) {
  const auto open = [&](const fs::path& source, const InputSpecs& wanted) {
    if (is_folder(source)) return read_folder(source, options, wanted, model, monitor);
    std::error_code ignored;
    const auto drain = [&](const ByteSink& sink) { read_blocks(source, sink); };
    const SourceFile file =
        fs::is_fifo(source, ignored) ? spool(source, drain) : SourceFile{source};
    return read_file(file, options, wanted, model, monitor);
  };
  const std::vector<Stream> streams = parse_streams(path.string());
  return streams.empty() ? open(path, inputs) : read_streams(streams, inputs, open);
}

}  // namespace onnxq
