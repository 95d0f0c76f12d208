// Errors, and text that is safe to show.
#pragma once

#include <fmt/format.h>

#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

#include "onnxq/error.h"
#include "onnxq/text.h"

namespace onnxq {

/// A name from a model or a sample, for a message: printable and in backticks.
std::string quote(std::string_view name);
std::string quote_path(const std::filesystem::path& path);

/// The first few of `names`, quoted: "`a`, `b` and 3 more".
std::string quote_list(const std::vector<std::string>& names, size_t most = 4);

/// `text` as one word of a POSIX shell command.
std::string shell_word(std::string_view text);

/// "1 layer", "2 layers".
std::string count_of(size_t count, std::string_view noun);

/// "512 B", "1.5 MB"; powers of 1000.
std::string format_bytes(uint64_t bytes);

/// "0.214 ms", "1052 ms": three digits or more, and no exponent for a long time.
std::string format_milliseconds(double milliseconds);

std::string lowercase(std::string_view text);

template <class... Args>
[[noreturn]] void fail(fmt::format_string<Args...> format, Args&&... args) {
  throw Error(fmt::format(format, std::forward<Args>(args)...));
}

/// For what can only happen through a mistake in onnxq.
template <class... Args>
[[noreturn]] void fail_internal(fmt::format_string<Args...> format, Args&&... args) {
  fail("internal error: {}; the fault is onnxq's and nothing was written; please report it",
       fmt::format(format, std::forward<Args>(args)...));
}

template <class... Args>
[[noreturn]] void fail_usage(fmt::format_string<Args...> format, Args&&... args) {
  throw UsageError(fmt::format(format, std::forward<Args>(args)...));
}

}  // namespace onnxq
