#include "data/text_file.h"

#include <algorithm>
#include <bit>

#include "core/unicode.h"
#include "data/limits.h"

namespace onnxq {
namespace {
using namespace std::string_view_literals;

std::optional<std::endian> utf16_order(std::string_view text) {
  if (text.starts_with("\xff\xfe\0\0"sv) || text.starts_with("\0\0\xfe\xff"sv)) {
    fail("it is UTF-32 text; save it as UTF-8");
  }
  if (text.size() < 2) return std::nullopt;
  if (text.starts_with("\xff\xfe") || (text[0] != 0 && text[1] == 0)) return std::endian::little;
  if (text.starts_with("\xfe\xff") || (text[0] == 0 && text[1] != 0)) return std::endian::big;
  return std::nullopt;
}

void transcode(const std::filesystem::path& path, std::endian order, const ByteSink& sink) {
  const MappedFile file = map_file(path);
  if (file.bytes.size() % 2 != 0) fail("the UTF-16 text ends in half a character; save it again");
  const std::u16string_view all(reinterpret_cast<const char16_t*>(file.bytes.data()),
                                file.bytes.size() / 2);
  const auto in_order = [&](char16_t unit) {
    return order == std::endian::native ? unit : std::byteswap(unit);
  };
  constexpr size_t kPiece = size_t{1} << 17;
  for (size_t done = 0; done < all.size();) {
    std::u16string piece(all.substr(done, kPiece));
    std::ranges::transform(piece, piece.begin(), in_order);
    std::string text;
    // A character that the piece cuts in two starts the next piece, and so does an invalid one.
    const size_t taken = append_utf16(piece, text);
    if (taken == 0) {
      fail("line {} is not valid UTF-16; save the file again as UTF-8",
           std::ranges::count(all.substr(0, done), in_order(u'\n')) + 1);
    }
    sink(std::as_bytes(std::span(text)));
    done += taken;
  }
}

class LineIndexer {
 public:
  void add(std::string_view block) {
    // Two single-character searches are many times faster than one for either character.
    size_t feed = block.find('\n');
    size_t carriage = block.find('\r');
    for (size_t start = 0; start < block.size();) {
      if (feed < start) feed = block.find('\n', start);
      if (carriage < start) carriage = block.find('\r', start);
      const size_t end = std::min({feed, carriage, block.size()});
      extend(block.substr(start, end - start));
      if (end < block.size()) end_line(block[end]);
      start = end + 1;
    }
  }

  std::vector<Line> finish() && {
    end_line('\n');
    return std::move(lines_);
  }

 private:
  void extend(std::string_view piece) {
    if (piece.empty()) return;
    after_carriage_return_ = false;
    if (line_.size == 0) {
      const size_t blanks = std::min(piece.find_first_not_of(" \t\xef\xbb\xbf"), piece.size());
      line_.offset += blanks;
      piece.remove_prefix(blanks);
      comment_ = piece.starts_with('#');
    }
    line_.size += piece.size();
    if (line_.size > kMostLineBytes) {
      fail("line {} is over the limit of {}; put one sample on each line", line_.number,
           format_bytes(kMostLineBytes));
    }
  }

  void end_line(char ending) {
    if (line_.size > 0 && !comment_) lines_.push_back(line_);
    const bool counted = ending == '\n' && after_carriage_return_;
    line_ = {line_.offset + line_.size + 1, 0, line_.number + (counted ? 0 : 1)};
    after_carriage_return_ = ending == '\r';
  }

  std::vector<Line> lines_;
  Line line_;
  bool comment_ = false;
  bool after_carriage_return_ = false;
};

}  // namespace

SourceFile as_utf8(const SourceFile& file) {
  const std::optional<std::endian> order = utf16_order(as_text(map_file(file.path).bytes));
  if (!order) return file;
  return spool(file.shown, [&](const ByteSink& sink) { transcode(file.path, *order, sink); });
}

void refuse_lfs_pointer(const std::filesystem::path& path, std::string_view content) {
  if (content.starts_with("version https://git-lfs"))
    fail("{} is a Git LFS pointer, not the file itself; run `git lfs pull`", quote_path(path));
}

std::string read_text(const std::filesystem::path& path) {
  constexpr size_t kMostBytes = 256'000'000;
  if (map_file(path).bytes.size() > kMostBytes)
    fail("{} is over {}, so it is the wrong file", quote_path(path), format_bytes(kMostBytes));
  refuse_lfs_pointer(path, as_text(map_file(path).bytes));
  const SourceFile file = as_utf8({path});
  return std::string(as_text(map_file(file.path).bytes));
}

std::vector<Line> index_lines(const std::filesystem::path& path) {
  LineIndexer indexer;
  read_blocks(path, [&](Bytes block) { indexer.add(as_text(block)); });
  return std::move(indexer).finish();
}

}  // namespace onnxq
