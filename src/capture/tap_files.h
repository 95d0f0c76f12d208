// The tap's files, which are compiled in (cmake/tap.cmake).
#pragma once

#include <string_view>
#include <vector>

namespace onnxq {

constexpr std::string_view kTapLibrary = "libonnxq_tap.so";
constexpr std::string_view kTapPythonHook = "session_hook.py";

struct TapFile {
  std::string_view name;
  std::string_view content;
};

/// Empty on a system that has no tap.
std::vector<TapFile> tap_files();

}  // namespace onnxq
