// Character and word error rates: all edits over the length of all labels.
#include <fmt/ranges.h>

#include <cwchar>
#include <locale>
#include <nlohmann/json.hpp>

#include "core/containers.h"
#include "core/text.h"
#include "core/unicode.h"
#include "labels/edit_distance.h"
#include "labels/judge.h"
#include "labels/names.h"
#include "task/predictions.h"

namespace onnxq {
namespace {

std::vector<std::string_view> words_in(std::string_view text) {
  std::vector<std::string_view> words;
  for (text = trimmed(text); !text.empty(); text = trimmed(text.substr(words.back().size())))
    words.push_back(text.substr(0, text.find_first_of(" \t")));
  return words;
}

/// Without it, only ASCII has case and punctuation.
std::locale unicode_locale() {
  try {
    return std::locale("C.UTF-8");
  } catch (const std::runtime_error&) {
    return std::locale::classic();
  }
}

/// On Windows it has 16 bits.
bool fits_wchar(char32_t c) { return c <= static_cast<char32_t>(WCHAR_MAX); }

/// In lower case, without punctuation, and with single spaces.
std::string as_spoken(const std::string& written) {
  // A model may stop in the middle of a character. Writing JSON replaces such bytes.
  const std::string text = nlohmann::json::parse(
      nlohmann::json(written).dump(-1, ' ', false, nlohmann::json::error_handler_t::replace));
  static const std::locale locale = unicode_locale();
  std::u32string characters = decode_utf8(text).value_or(U"");
  // The C library counts symbols and combining accents as punctuation too.
  std::erase_if(characters, [](char32_t c) {
    return fits_wchar(c) && std::ispunct(static_cast<wchar_t>(c), locale) &&
           !std::u32string_view(U"$+<=>^`|~").contains(c) && (c < 0x300 || c > 0x36f);
  });
  for (char32_t& c : characters) {
    if (!fits_wchar(c)) continue;
    const auto wide = static_cast<wchar_t>(c);
    c = std::isspace(wide, locale) ? U' ' : std::tolower(wide, locale);
  }
  const std::string plain = encode_utf8(characters).value_or("");
  return fmt::to_string(fmt::join(words_in(plain), " "));
}

Share errors_in(const Symbols& truth, const Symbols& got) {
  return {static_cast<double>(edit_distance(truth, got)), static_cast<double>(truth.size())};
}

bool is_of_speech(const Label& label) {
  return is_one_of(lowercase(std::filesystem::path(label.sample).extension().string()),
                   {".wav", ".flac", ".ogg", ".oga", ".opus", ".mp3"});
}

}  // namespace

Judge transcript_judge(const LabelSet& set, std::function<std::string(const Answers&)> read) {
  // Nobody hears case or commas, while a reader of print must get them right.
  const bool is_speech = std::ranges::all_of(set.labels, is_of_speech);
  const auto plain = [is_speech](const std::string& text) {
    return is_speech ? as_spoken(text) : std::string(trimmed(text));
  };
  std::vector<std::string> truth;
  truth.reserve(set.labels.size());
  for (const Label& label : set.labels) truth.push_back(plain(label.text));
  Judge judge{{{"character_error_rate", true}, {"word_error_rate", true}}};
  if (is_speech) std::ranges::reverse(judge.metrics);
  judge.mark = [=, read = std::move(read)](size_t label, const Answers& answers) {
    const std::string got = plain(read(answers));
    Marks marks{{errors_in(characters_in(truth[label]), characters_in(got)),
                 errors_in(symbols_for(words_in(truth[label])), symbols_for(words_in(got)))}};
    if (is_speech) std::ranges::reverse(marks.shares);
    return marks;
  };
  return judge;
}

Judge reading_judge(const Exam& exam) {
  const std::vector<std::string> alphabet = find_alphabet(
      exam.model, exam.options, read_strings(exam.task, exam.first).classes, exam.task.blank);
  return transcript_judge(exam.set, [alphabet, task = exam.task](const Answers& answers) {
    const DecodedStrings strings = read_strings(task, answers);
    if (strings.actual.size() != 1) {
      fail("the model gives {} for it, and it has one label; give one line or clip in each sample",
           count_of(strings.actual.size(), "string"));
    }
    std::string text;
    for (const int64_t symbol : strings.actual[0]) text += alphabet.at(symbol);
    return text;
  });
}

}  // namespace onnxq
