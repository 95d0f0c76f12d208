#include "data/foreign.h"

#include <algorithm>

#include "core/text.h"
#include "data/text_file.h"

namespace onnxq {
namespace {
using namespace std::string_view_literals;

struct ForeignKind {
  std::string_view extensions;  ///< Each is followed by a space.
  std::string_view advice;
  std::vector<std::string_view> starts;  ///< First bytes that no text has.
};

const std::vector<ForeignKind>& foreign_kinds() {
  static const std::vector<ForeignKind> kinds{
      {".pkl .pickle .pt .pth .joblib ",
       "a Python pickle, which is never loaded; save the arrays with numpy.savez",
       {"\x80"}},
      {".gz .tgz ", "compressed with gzip; unpack it first", {"\x1f\x8b"}},
      {".zip .bz2 .xz .zst .lz4 .7z .rar .tar ",
       "an archive or a compressed file; unpack it first",
       {"\xfd\x37zXZ", "\x28\xb5\x2f\xfd", "7z\xbc\xaf", "Rar!\x1a"}},
      {".xlsx .xlsm .xls .ods .numbers ", "a spreadsheet; save it as CSV in UTF-8"},
      {".docx .doc .odt .rtf .pdf .epub ",
       "a document; save its text as .txt, with one passage on each line",
       {"%PDF-"}},
      {".m4a .aac .wma .amr .mp4 .mov .mkv .webm .avi ",
       "audio or video in a format that onnxq does not decode; convert it to WAV or to images, "
       "as with `ffmpeg -i FILE clip.wav`"},
      {".heic .heif .avif .gif .jxl .svg .dcm ",
       "an image in a format that onnxq does not decode; convert it to PNG or JPEG"},
      {".h5 .hdf5 .mat .safetensors .tfrecord .raw .bin .pb .onnx ",
       "not a kind of file that holds samples for onnxq; save the arrays with numpy.savez",
       {"\x89HDF"}},
      {".db .sqlite .sqlite3 ", "a database; export the table as CSV", {"SQLite format 3\0"sv}},
  };
  return kinds;
}

}  // namespace

std::string describe_foreign_name(const std::filesystem::path& file) {
  if (!file.has_extension()) return {};
  const std::string extension = lowercase(file.extension().string()) + " ";
  for (const ForeignKind& kind : foreign_kinds()) {
    if (kind.extensions.contains(extension))
      return fmt::format("{} is {}", quote_path(file), kind.advice);
  }
  return {};
}

void refuse_foreign_file(const SourceFile& file) {
  const MappedFile mapped = map_file(file.path);
  const std::string_view content = as_text(mapped.bytes);
  refuse_lfs_pointer(file.shown, content);
  if (const std::string known = describe_foreign_name(file.shown); !known.empty())
    fail("{}", known);
  // There, a first byte that is no letter is a matter of the encoding.
  if (lowercase(file.shown.extension().string()) == ".txt") return;
  for (const ForeignKind& kind : foreign_kinds()) {
    if (std::ranges::any_of(kind.starts, [&](auto start) { return content.starts_with(start); }))
      fail("{} is {}", quote_path(file.shown), kind.advice);
  }
}

}  // namespace onnxq
