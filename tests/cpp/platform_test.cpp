// What differs between systems. `./dev emulate` runs these on Windows and on ARM too.
#include "platform/platform.h"
#include "core/files.h"
#include "core/unicode.h"
#include "data/bytes.h"
#include "data/text_file.h"
#include "sample_files.h"

namespace onnxq {
namespace {

using Platform = SampleFiles;

void replace_with(const std::filesystem::path& path, std::string_view text) {
  PendingFile file(path);
  file.write(text);
  file.commit();
}

TEST_F(Platform, ReplacesAFileThatIsStillMapped) {
  const std::filesystem::path path = write("é 木.onnx", "old");
  {
    const MappedFile old = map_file(path);
    replace_with(path, "new\n\x1a\r\n");
    EXPECT_EQ(as_text(old.bytes), "old");
  }
  EXPECT_EQ(as_text(map_file(path).bytes), "new\n\x1a\r\n");
  EXPECT_EQ(std::distance(std::filesystem::directory_iterator(folder), {}), 1);
}

TEST_F(Platform, RemovesATemporaryFolderOnceItsFilesAreUnmapped) {
  MappedFile mapped;
  {
    const TemporaryPath inner = TemporaryPath::folder_in(folder);
    replace_with(inner.path() / "weights", "kept");
    mapped = map_file(inner.path() / "weights");
  }
  EXPECT_EQ(as_text(mapped.bytes), "kept");
  mapped = {};
  EXPECT_TRUE(std::filesystem::is_empty(folder));
}

TEST_F(Platform, WritesToTheNullDeviceAsAStream) {
  EXPECT_TRUE(PendingFile(platform::null_device()).goes_to_stream());
  EXPECT_NO_THROW(replace_with(platform::null_device(), "lost"));
}

TEST_F(Platform, ReadsUtf16WhoseCharactersStraddleEachPiece) {
  std::u16string units = u"\uFEFF";
  std::string expected = "\uFEFF";
  for (int i = 0; i < 70'000; ++i) {
    units += u"\U0001F600";
    expected += "\U0001F600";
  }
  const auto converted = [&] {
    return as_utf8({write("text", as_text(std::as_bytes(std::span(units))))});
  };
  EXPECT_TRUE(as_text(map_file(converted().path).bytes) == expected);
  units += u"\n\n\xD83D";
  EXPECT_THAT(converted, fails_with("line 3 is not valid UTF-16"));
}

TEST(Unicode, RefusesWhatIsNotACharacter) {
  EXPECT_TRUE(decode_utf8("aé木\U0001F600") == U"aé木\U0001F600");
  EXPECT_EQ(encode_utf8(U"aé木\U0001F600"), "aé木\U0001F600");
  // Cut off, too long a form, a surrogate, and past the last code point.
  for (const char* text : {"\xe6\x9c", "\xc0\xaf", "\xed\xa0\x80", "\xf4\x90\x80\x80"})
    EXPECT_FALSE(decode_utf8(text).has_value());
  EXPECT_FALSE(encode_utf8(U"\xD800").has_value());
}

}  // namespace
}  // namespace onnxq
