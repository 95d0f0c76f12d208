#ifdef _WIN32

#ifndef NOMINMAX
#define NOMINMAX
#endif
#include <windows.h>
// These need windows.h first.
#include <fcntl.h>
#include <io.h>
#include <psapi.h>
#include <sys/stat.h>

#include <algorithm>
#include <cerrno>
#include <chrono>
#include <csignal>
#include <cstdlib>
#include <string>
#include <thread>

#include "platform/platform.h"

namespace onnxq::platform {
namespace fs = std::filesystem;
namespace {

using Handle = std::unique_ptr<void, decltype(&::CloseHandle)>;

std::error_code c_error() { return {errno, std::generic_category()}; }

std::error_code windows_error() {
  return {static_cast<int>(::GetLastError()), std::system_category()};
}

/// The narrow form of a path is UTF-8 in libstdc++.
std::wstring widened(std::string_view text) { return fs::path(text).wstring(); }

Result<int> descriptor_or_error(int descriptor) {
  if (descriptor < 0) return std::unexpected(c_error());
  // Otherwise each line feed would be written with a carriage return.
  ::_setmode(descriptor, _O_BINARY);
  if (descriptor > kStandardError) return descriptor;
  const Result<int> moved = duplicate(descriptor);
  ::_close(descriptor);
  return moved;
}

/// While it is open, the file can still be renamed or removed, as on other systems.
Handle open_handle(const fs::path& path, DWORD access, DWORD creation = OPEN_EXISTING,
                   DWORD flags = 0) {
  constexpr DWORD kShareAll = FILE_SHARE_READ | FILE_SHARE_WRITE | FILE_SHARE_DELETE;
  const HANDLE file =
      ::CreateFileW(path.c_str(), access, kShareAll, nullptr, creation, flags, nullptr);
  return {file == INVALID_HANDLE_VALUE ? nullptr : file, &::CloseHandle};
}

Result<int> open_for_writing(const fs::path& path, DWORD creation) {
  Handle file = open_handle(path, GENERIC_WRITE, creation);
  if (!file) return std::unexpected(windows_error());
  return descriptor_or_error(
      ::_open_osfhandle(reinterpret_cast<intptr_t>(file.release()), _O_WRONLY | _O_NOINHERIT));
}

/// `word` as the C library reads it back from a command line. A backslash is special only in a run
/// that ends at a quotation mark.
std::wstring command_word(const std::string& word) {
  std::wstring text = L"\"";
  size_t backslashes = 0;
  for (const wchar_t character : widened(word)) {
    if (character == L'"') text.append(backslashes + 1, L'\\');
    backslashes = character == L'\\' ? backslashes + 1 : 0;
    text += character;
  }
  return text.append(backslashes, L'\\') + L'"';
}

HANDLE handle_of(int descriptor) { return reinterpret_cast<HANDLE>(::_get_osfhandle(descriptor)); }

MEMORYSTATUSEX memory_status() {
  MEMORYSTATUSEX status{.dwLength = sizeof(MEMORYSTATUSEX)};
  ::GlobalMemoryStatusEx(&status);
  return status;
}

/// Holds every program that is started, so that one call ends them all.
HANDLE job_of_children() {
  static const HANDLE job = ::CreateJobObjectW(nullptr, nullptr);
  return job;
}

}  // namespace

fs::path null_device() { return "NUL"; }

fs::path temporary_root() {
  std::error_code ignored;  // Creating a folder there reports it.
  return fs::temp_directory_path(ignored);
}

Result<int> create_file(const fs::path& path) { return open_for_writing(path, CREATE_NEW); }

Result<int> open_stream(const fs::path& path) { return open_for_writing(path, OPEN_EXISTING); }

std::FILE* open_c_file(const fs::path& path, const char* mode) {
  return ::_wfopen(path.c_str(), widened(mode).c_str());
}

Result<int> duplicate(int descriptor) { return descriptor_or_error(::_dup(descriptor)); }

std::error_code write_all(int descriptor, std::span<const std::byte> bytes) {
  constexpr size_t kLargestWrite = size_t{1} << 30;
  while (!bytes.empty()) {
    const auto size = static_cast<unsigned>(std::min(bytes.size(), kLargestWrite));
    const int count = ::_write(descriptor, bytes.data(), size);
    if (count < 0) return c_error();
    bytes = bytes.subspan(static_cast<size_t>(count));
  }
  return {};
}

std::error_code flush_to_disk(int descriptor) {
  return ::FlushFileBuffers(handle_of(descriptor)) ? std::error_code() : windows_error();
}

std::error_code close(int descriptor) {
  return ::_close(descriptor) == 0 ? std::error_code() : c_error();
}

std::error_code replace(const fs::path& from, const fs::path& to) {
  if (::MoveFileExW(from.c_str(), to.c_str(), MOVEFILE_REPLACE_EXISTING)) return {};
  const std::error_code refusal = windows_error();
  // A mapped file cannot be replaced, but it can be renamed, and marked to go with its last user.
  const fs::path aside = fs::path(from).concat(".old");
  std::error_code error;
  if (!fs::is_regular_file(to, error) || !::MoveFileExW(to.c_str(), aside.c_str(), 0))
    return refusal;
  if (!::MoveFileExW(from.c_str(), to.c_str(), 0)) {
    ::MoveFileExW(aside.c_str(), to.c_str(), 0);
    return refusal;
  }
  open_handle(aside, DELETE, OPEN_EXISTING, FILE_FLAG_DELETE_ON_CLOSE);
  return {};
}

bool is_terminal(int descriptor) {
  DWORD mode = 0;  // _isatty is also true of the null device.
  return ::GetConsoleMode(handle_of(descriptor), &mode) != 0;
}

bool is_same_file(const fs::path& path, int descriptor) {
  const Handle file = open_handle(path, 0);
  BY_HANDLE_FILE_INFORMATION named{};
  BY_HANDLE_FILE_INFORMATION opened{};
  // Devices and pipes have no identity to compare.
  return file && ::GetFileType(file.get()) == FILE_TYPE_DISK &&
         ::GetFileInformationByHandle(file.get(), &named) &&
         ::GetFileInformationByHandle(handle_of(descriptor), &opened) &&
         named.dwVolumeSerialNumber == opened.dwVolumeSerialNumber &&
         named.nFileIndexHigh == opened.nFileIndexHigh &&
         named.nFileIndexLow == opened.nFileIndexLow;
}

bool may_write(const fs::path& path) {
  constexpr int kWritePermission = 2;
  return ::_waccess(path.c_str(), kWritePermission) == 0;
}

bool is_lack_of_space(std::error_code error) {
  return error == std::errc::no_space_on_device || error == std::errc::file_too_large;
}

/// The folder inherits its parent's permissions, and each user has a temporary folder of their own.
std::error_code create_private_folder(const fs::path& path) {
  return ::CreateDirectoryW(path.c_str(), nullptr) ? std::error_code() : windows_error();
}

Result<std::shared_ptr<const void>> map_for_reading(const fs::path& path, size_t size) {
  const Handle file = open_handle(path, GENERIC_READ);
  if (!file) return std::unexpected(windows_error());
  const Handle mapping(::CreateFileMappingW(file.get(), nullptr, PAGE_READONLY, 0, 0, nullptr),
                       &::CloseHandle);
  const void* address =
      mapping ? ::MapViewOfFile(mapping.get(), FILE_MAP_READ, 0, 0, size) : nullptr;
  if (!address) return std::unexpected(windows_error());
  return std::shared_ptr<const void>(address, &::UnmapViewOfFile);
}

// Unlocking pages that are not locked takes them out of the working set.
void release_pages(const void* mapping, size_t size) {
  ::VirtualUnlock(const_cast<void*>(mapping), size);
}

// Windows counts a thread's own time in steps of 16 ms, which is too coarse, so this is the
// clock's.
double thread_seconds() {
  return std::chrono::duration<double>(std::chrono::steady_clock::now().time_since_epoch()).count();
}

int allowed_cpus() { return static_cast<int>(std::thread::hardware_concurrency()); }

uint64_t available_memory_bytes() { return memory_status().ullAvailPhys; }

uint64_t spare_address_space() { return memory_status().ullAvailVirtual; }

uint64_t resident_bytes() {
  PROCESS_MEMORY_COUNTERS counters{};
  ::GetProcessMemoryInfo(::GetCurrentProcess(), &counters, sizeof counters);
  return counters.WorkingSetSize;
}

std::expected<void*, std::string> load_library(const fs::path& path) {
  // With this flag, the libraries that it needs are sought in its own folder too.
  const HMODULE library = ::LoadLibraryExW(fs::path(path).make_preferred().c_str(), nullptr,
                                           path.is_absolute() ? LOAD_WITH_ALTERED_SEARCH_PATH : 0);
  if (!library) return std::unexpected(windows_error().message());
  return library;
}

void* find_symbol(void* library, const char* name) {
  return reinterpret_cast<void*>(::GetProcAddress(static_cast<HMODULE>(library), name));
}

Result<bool> run_program(std::vector<std::string> words, const fs::path& log,
                         const std::function<void()>& poll) {
  std::wstring line;
  for (const std::string& word : words) line += command_word(word) + L' ';
  SECURITY_ATTRIBUTES inherited{sizeof(SECURITY_ATTRIBUTES), nullptr, TRUE};
  const HANDLE file = ::CreateFileW(log.c_str(), GENERIC_WRITE, FILE_SHARE_READ, &inherited,
                                    CREATE_ALWAYS, 0, nullptr);
  if (file == INVALID_HANDLE_VALUE) return std::unexpected(windows_error());
  const Handle output(file, &::CloseHandle);
  STARTUPINFOW streams{};
  streams.cb = sizeof(streams);
  streams.dwFlags = STARTF_USESTDHANDLES;
  streams.hStdOutput = streams.hStdError = file;
  PROCESS_INFORMATION child{};
  if (!::CreateProcessW(nullptr, line.data(), nullptr, nullptr, TRUE, 0, nullptr, nullptr, &streams,
                        &child))
    return std::unexpected(windows_error());
  ::AssignProcessToJobObject(job_of_children(), child.hProcess);
  ::CloseHandle(child.hThread);
  const Handle process(child.hProcess, &::CloseHandle);
  try {
    while (::WaitForSingleObject(child.hProcess, 10) == WAIT_TIMEOUT) {
      if (poll) poll();
    }
  } catch (...) {
    ::TerminateProcess(child.hProcess, 1);
    throw;
  }
  DWORD status = 1;
  return ::GetExitCodeProcess(child.hProcess, &status) && status == 0;
}

void end_programs() { ::TerminateJobObject(job_of_children(), 1); }

std::string variable(const char* name) {
  const wchar_t* value = ::_wgetenv(widened(name).c_str());
  return value ? fs::path(value).string() : "";
}

void set_variable_if_unset(const char* name, const char* value) {
  if (!std::getenv(name)) ::_putenv_s(name, value);
}

/// The C library keeps the standard descriptors open even in a process that has no streams.
void prepare_standard_streams() {
  for (const int descriptor : {kStandardOutput, kStandardError}) {
    ::_setmode(descriptor, _O_BINARY);
    if (DWORD mode = 0; ::GetConsoleMode(handle_of(descriptor), &mode))
      ::SetConsoleMode(handle_of(descriptor), mode | ENABLE_VIRTUAL_TERMINAL_PROCESSING);
  }
  // The code page belongs to the console, which outlives this process.
  static const UINT code_page = ::GetConsoleOutputCP();
  if (::SetConsoleOutputCP(CP_UTF8)) std::atexit([] { ::SetConsoleOutputCP(code_page); });
}

void on_interrupt(std::function<void(int)> handle) {
  static std::function<void(int)> handler;
  handler = std::move(handle);
  // Windows calls this on a new thread.
  const auto forward = [](DWORD event) -> BOOL {
    handler(event == CTRL_C_EVENT ? SIGINT : SIGTERM);
    return TRUE;
  };
  ::SetConsoleCtrlHandler(forward, TRUE);
}

}  // namespace onnxq::platform

#endif
