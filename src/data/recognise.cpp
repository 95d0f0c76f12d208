#include "data/recognise.h"

#include <algorithm>
#include <map>
#include <set>

#include "core/containers.h"
#include "data/arrays.h"
#include "data/clips.h"
#include "data/folder.h"
#include "data/foreign.h"
#include "data/image/decode.h"
#include "data/images.h"
#include "data/jsonl.h"
#include "data/sequence_inputs.h"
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

bool is_media_name(const fs::path& path) { return is_image_name(path) || is_audio_name(path); }

std::string describe_files(const std::vector<fs::path>& files) {
  std::set<std::string> kinds;
  for (const fs::path& file : files) {
    kinds.insert(file.has_extension() ? extension_of(file) : file.filename().string());
  }
  return fmt::format("{} ({})", count_of(files.size(), "other file"),
                     quote_list({kinds.begin(), kinds.end()}));
}

std::vector<fs::path> keep_files(const std::vector<fs::path>& files, const auto& keep,
                                 const fs::path& folder, const Monitor& monitor) {
  std::vector<fs::path> kept;
  std::vector<fs::path> others;
  for (const fs::path& file : files) (keep(file) ? kept : others).push_back(file);
  if (!others.empty()) {
    note(monitor, fmt::format("skipped {} in {}", describe_files(others), quote_path(folder)));
  }
  return kept;
}

/// Whether the tokens and what follows from them are all that the model needs.
bool takes_only_text(const InputSpecs& inputs) {
  return find_role(inputs, InputRole::tokens) &&
         required_names(with_fillable_optional(inputs)).size() <= 1;
}

/// Nothing if the folder has no text, or if its text labels images or recordings.
std::vector<SourceFile> text_files_in(const fs::path& folder, const std::vector<fs::path>& files,
                                      const SampleOptions& options, const InputSpecs& inputs,
                                      const Monitor& monitor) {
  const bool may_be_text = inputs.empty() || find_role(inputs, InputRole::tokens);
  if (!may_be_text || (!takes_only_text(inputs) && std::ranges::any_of(files, is_media_name)))
    return {};
  const std::set<fs::path> texts(std::from_range,
                                 find_text_files(files, inputs, !options.text.columns.empty()));
  if (texts.empty()) return {};
  std::vector<SourceFile> sources;
  const auto is_text = [&](const fs::path& file) { return texts.contains(file); };
  for (const fs::path& file : keep_files(files, is_text, folder, monitor))
    sources.push_back({file});
  return sources;
}

[[noreturn]] void fail_without_samples(const fs::path& folder, const std::vector<fs::path>& files) {
  std::string advice =
      "give a folder with .npy or .npz files directly in it, or a folder of images, of audio or, "
      "for a model that takes `input_ids`, of text";
  // The kind that is most numerous is the one that was meant.
  std::map<std::string, size_t> counts;
  for (const fs::path& file : files) ++counts[extension_of(file)];
  const auto commonest = std::ranges::max_element(
      files, {}, [&](const fs::path& file) { return counts[extension_of(file)]; });
  if (commonest != files.end() && !describe_foreign_name(*commonest).empty())
    advice = describe_foreign_name(*commonest);
  fail("{} holds no samples{}; {}", quote_path(folder),
       files.empty() ? "" : ", only " + describe_files(files), advice);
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
    if (!asks_for_images(images)) {
      if (auto texts = text_files_in(folder, files, options, inputs, monitor); !texts.empty())
        return read_texts(std::move(texts), folder, options, inputs, model, monitor);
    }
    // Recordings come with cover art, so the more numerous kind is the one that is meant.
    if (!asks_for_images(images) &&
        std::ranges::count_if(files, is_audio_name) > std::ranges::count_if(files, is_image_name)) {
      return read_clips(keep_files(files, is_audio_name, folder, monitor), folder, options, inputs,
                        model, monitor);
    }
    if (std::ranges::any_of(files, is_image_name)) {
      return read_images(keep_files(files, is_image_name, folder, monitor), folder, images, inputs,
                         model, monitor);
    }
    if (!has_arrays) fail_without_samples(folder, files);
  }
  return read_array_files(keep_files(entries, is_array_name, folder, monitor), inputs);
}

/// Arrays and images are known by their content, whatever their name. Spreadsheets and PyTorch's
/// files are ZIP archives too, so an archive counts only if its first member is an array.
bool starts_as_samples(Bytes content) {
  constexpr size_t kHeaderAndName = 1024;
  const std::string_view start = as_text(content).substr(0, kHeaderAndName);
  return start.starts_with("\x93NUMPY") || is_image(content) ||
         (is_npz(content) && start.contains(".npy"));
}

Reader read_file(const SourceFile& file, const SampleOptions& options, const InputSpecs& inputs,
                 const fs::path& model, const Monitor& monitor) {
  const MappedFile mapped = map_file(file.path);
  const std::string extension = extension_of(file.shown);
  if (!starts_as_samples(mapped.bytes)) refuse_foreign_file(file);
  const auto read_as_text = [&](const SourceFile& text) {
    return read_texts({text}, file.shown, options, inputs, model, monitor);
  };
  if (is_table(file)) return read_as_text(file);
  // Prose may begin with the letters that mark an archive or an image, such as PK or BM.
  const Bytes content = extension == ".txt" ? Bytes() : mapped.bytes;
  const std::string_view start = as_text(content).substr(0, 64);
  if (is_array_name(file.shown) || is_npz(content) || start.starts_with("\x93NUMPY")) {
    return read_stacked_arrays(file, inputs);
  }
  if (!file.folder && (is_image_name(file.shown) || is_image(content))) {
    return read_images({file.path}, file.shown, options.images, inputs, model, monitor);
  }
  if (is_audio_name(file.shown) && !file.folder)
    return read_clips({file.path}, file.shown, options, inputs, model, monitor);
  // No encoding of text has four zero bytes in a row.
  if (as_text(content).substr(0, 1024).contains(std::string_view("\0\0\0\0", 4))) {
    fail(
        "{} is a binary file of a kind that onnxq does not read; give arrays as .npy or .npz, "
        "text, "
        "a table, images or audio",
        quote_path(file.shown));
  }
  const SourceFile text = blaming(quote_path(file.shown), [&] { return as_utf8(file); });
  const bool names_text =
      !options.text.columns.empty() && (inputs.empty() || find_role(inputs, InputRole::tokens));
  if (names_text || holds_passages(text, inputs)) return read_as_text(text);
  if (is_json_array(text)) {
    fail("{} is a JSON array, and tensors are read from JSON Lines; write one object on each line",
         quote_path(file.shown));
  }
  return read_jsonl(text, inputs);
}

}  // namespace

bool holds_audio(const fs::path& path) {
  return is_folder(path) ? std::ranges::any_of(list_tree(path), is_audio_name)
                         : is_audio_name(path);
}

bool holds_samples_of(const fs::path& file, const fs::path& path) {
  const auto is_the_file = [&](const fs::path& other) {
    std::error_code ignored;
    return fs::equivalent(file, other, ignored);
  };
  const auto is_tensors = [](const fs::path& entry) {
    return is_array_name(entry) || is_media_name(entry) || extension_of(entry) == ".pb";
  };
  const auto is_read_from = [&](const fs::path& folder) {
    std::vector<fs::path> files = list_tree(folder);
    if (std::ranges::any_of(files, is_tensors)) {
      std::erase_if(files, std::not_fn(is_tensors));
    } else {
      std::erase_if(files, std::not_fn(is_the_file));
      files = find_text_files(files, {}, /*has_named_columns=*/true);
    }
    return std::ranges::any_of(files, is_the_file);
  };
  std::vector<Stream> streams = parse_streams(path.string());
  if (streams.empty()) streams.push_back({"", path});
  return std::ranges::any_of(streams, [&](const Stream& stream) {
    return is_folder(stream.path) ? is_read_from(stream.path) : is_the_file(stream.path);
  });
}

Reader read_path(const fs::path& path, const SampleOptions& options, const InputSpecs& inputs,
                 const Monitor& monitor, const fs::path& model) {
  const std::vector<Stream> streams = parse_streams(path.string());
  // Streams pair up by their places, so each is opened whole and the choice is made among the
  // pairs.
  SampleOptions own = options;
  if (streams.size() > 1) own.max_samples = SIZE_MAX;
  const auto open = [&](const fs::path& source, const InputSpecs& wanted) {
    if (is_folder(source)) return read_folder(source, own, wanted, model, monitor);
    std::error_code ignored;
    const auto drain = [&](const ByteSink& sink) { read_blocks(source, sink); };
    const SourceFile file =
        fs::is_fifo(source, ignored) ? spool(source, drain) : SourceFile{source};
    return read_file(file, own, wanted, model, monitor);
  };
  return streams.empty() ? open(path, inputs) : read_streams(streams, inputs, open);
}

}  // namespace onnxq
