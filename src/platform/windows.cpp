// This file is compiled with mingw-w64 by `./dev portability`. It has not been run.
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

Result<int> descriptor_or_error(int descriptor) {
  if (descriptor < 0) return std::unexpected(c_error());
  // Otherwise each line feed would be written with a carriage return.
  ::_setmode(descriptor, _O_BINARY);
  if (descriptor > kStandardError) return descriptor;
  const Result<int> moved = duplicate(descriptor);
  ::_close(descriptor);
  return moved;
}

Handle open_handle(const fs::path& path, DWORD access) {
  constexpr DWORD kShareAll = FILE_SHARE_READ | FILE_SHARE_WRITE | FILE_SHARE_DELETE;
  const HANDLE file =
      ::CreateFileW(path.c_str(), access, kShareAll, nullptr, OPEN_EXISTING, 0, nullptr);
  return {file == INVALID_HANDLE_VALUE ? nullptr : file, &::CloseHandle};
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

Result<int> create_file(const fs::path& path) {
  constexpr int kFlags = _O_WRONLY | _O_NOINHERIT | _O_CREAT | _O_EXCL;
  return descriptor_or_error(::_wopen(path.c_str(), kFlags, _S_IREAD | _S_IWRITE));
}

Result<int> open_stream(const fs::path& path) {
  return descriptor_or_error(::_wopen(path.c_str(), _O_WRONLY | _O_NOINHERIT));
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

bool is_terminal(int descriptor) {
  DWORD mode = 0;  // _isatty is also true of the null device.
  return ::GetConsoleMode(handle_of(descriptor), &mode) != 0;
}

bool is_same_file(const fs::path& path, int descriptor) {
  const Handle file = open_handle(path, 0);
  BY_HANDLE_FILE_INFORMATION named{};
  BY_HANDLE_FILE_INFORMATION opened{};
  return file && ::GetFileInformationByHandle(file.get(), &named) &&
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
  const HMODULE library = ::LoadLibraryW(path.c_str());
  if (!library) return std::unexpected(windows_error().message());
  return library;
}

void* find_symbol(void* library, const char* name) {
  return reinterpret_cast<void*>(::GetProcAddress(static_cast<HMODULE>(library), name));
}

Result<bool> run_program(std::vector<std::string> words, const fs::path& log,
                         const std::function<void()>& poll) {
  // The words are paths of files, which hold no quotation mark and do not end in a backslash.
  std::wstring line;
  for (const std::string& word : words) line += L'"' + fs::path(word).wstring() + L"\" ";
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

void set_variable_if_unset(const char* name, const char* value) {
  if (!std::getenv(name)) ::_putenv_s(name, value);
}

/// The C library keeps the standard descriptors open even in a process that has no streams.
void fill_closed_standard_streams() {}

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
