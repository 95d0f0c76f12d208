#include "console.h"

#include <fmt/format.h>

#include <cstdio>
#include <cstdlib>

#include "platform/platform.h"

namespace onnxq::cli {
namespace {

using namespace std::chrono_literals;

/// Unlike fmt::print, does not throw if the stream is closed or full.
void show(const std::string& text) { std::fputs(text.c_str(), stderr); }

bool can_redraw() {
  const char* kind = std::getenv("TERM");
  return platform::is_terminal(platform::kStandardError) &&
         !(kind && std::string_view(kind) == "dumb");
}

}  // namespace

Console::Console() : is_terminal_(can_redraw()) {}

Monitor Console::monitor(bool quiet) {
  Monitor result{.warning = [this](std::string_view text) { message("warning", text); }};
  if (quiet) return result;
  result.progress = [this](std::string_view stage, size_t done, size_t total) {
    progress(stage, done, total);
  };
  result.note = [this](std::string_view text) { message("note", text); };
  return result;
}

void Console::message(std::string_view kind, std::string_view text) {
  clear_bar();
  show(fmt::format("{}: {}\n", kind, text));
}

void Console::clear_bar() {
  if (bar_shown_) show("\r\x1b[K");
  bar_shown_ = false;
}

void Console::progress(std::string_view stage, size_t done, size_t total) {
  const Clock::time_point now = Clock::now();
  if (done == 0) started_ = last_shown_ = now;
  const bool due = done == total || now - last_shown_ >= (is_terminal_ ? 100ms : 5000ms);
  if (!due && !(done == 0 && is_terminal_)) return;
  last_shown_ = now;
  if (!is_terminal_) return show(fmt::format("{}: {}/{}\n", stage, done, total));
  constexpr size_t kWidth = 24;
  const std::string filled(kWidth * done / std::max<size_t>(total, 1), '#');
  const auto left = done == 0 ? 0 : (now - started_) * (total - done) / done / 1s;
  show(fmt::format("\r{} [{:.<{}}] {}/{}{}\x1b[K", stage, filled, kWidth, done, total,
                   left > 0 ? fmt::format(", {} s left", left) : ""));
  bar_shown_ = true;
}

}  // namespace onnxq::cli
