// Every call to the operating system that the standard library does not cover. posix.cpp has them
// for Linux and macOS, and windows.cpp for Windows.
#pragma once

#include <cstdint>
#include <cstdio>
#include <expected>
#include <filesystem>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <system_error>
#include <vector>

namespace onnxq::platform {

template <class T>
using Result = std::expected<T, std::error_code>;

// Files. A descriptor is the C library's, and a new one is never that of a standard stream.

constexpr int kStandardOutput = 1;
constexpr int kStandardError = 2;

std::filesystem::path null_device();
/// Where temporary files go. A variable that is empty counts as unset.
std::filesystem::path temporary_root();

/// Fails if the file exists.
Result<int> create_file(const std::filesystem::path& path);
/// Opens a device or a pipe for writing.
Result<int> open_stream(const std::filesystem::path& path);
/// As `fopen`, for any name that the system allows.
std::FILE* open_c_file(const std::filesystem::path& path, const char* mode);
Result<int> duplicate(int descriptor);
std::error_code write_all(int descriptor, std::span<const std::byte> bytes);
std::error_code flush_to_disk(int descriptor);
std::error_code close(int descriptor);

/// Renames, in place of any file at `to`, even one that is still mapped.
std::error_code replace(const std::filesystem::path& from, const std::filesystem::path& to);

bool is_terminal(int descriptor);
bool is_same_file(const std::filesystem::path& path, int descriptor);
bool may_write(const std::filesystem::path& path);
/// Whether more space, or a higher limit on it, would have prevented the error.
bool is_lack_of_space(std::error_code error);

/// Only this user can enter the folder.
std::error_code create_private_folder(const std::filesystem::path& path);

/// The first `size` bytes of a file, which must be more than 0, for as long as the result lives.
Result<std::shared_ptr<const void>> map_for_reading(const std::filesystem::path& path, size_t size);

/// Lets the system take back the pages of such a mapping. They are read again when next needed.
void release_pages(const void* mapping, size_t size);

// The machine. Limits of containers are not counted here.

int allowed_cpus();
uint64_t available_memory_bytes();
/// What a limit such as `ulimit -v` leaves.
uint64_t spare_address_space();
uint64_t resident_bytes();
/// The processor time that the calling thread has used.
double thread_seconds();

// Shared libraries.

/// A bare name is also sought where the calling binary's own libraries are. The error is the
/// system's message.
std::expected<void*, std::string> load_library(const std::filesystem::path& path);
void* find_symbol(void* library, const char* name);

// The process.

/// What Python's installers call it.
#ifdef _WIN32
constexpr std::string_view kPython = "python";
#else
constexpr std::string_view kPython = "python3";
#endif

/// Runs a program, which is sought on the path, with its output in `log`. Returns whether it
/// succeeded. `poll` is called while it runs, and if that throws, the program is ended.
Result<bool> run_program(std::vector<std::string> words, const std::filesystem::path& log,
                         const std::function<void()>& poll);

/// Ends the programs that `run_program` is running. For a process that is about to exit.
void end_programs();

/// An environment variable, which is empty if it is not set.
std::string variable(const char* name);
void set_variable_if_unset(const char* name, const char* value);

/// Opens the null device for each standard stream that is closed. Otherwise the next files to be
/// opened would take their numbers, and get what is printed. On Windows, makes the streams take
/// UTF-8 and a terminal's escape codes unchanged.
void prepare_standard_streams();

/// Calls `handle` on a thread of its own, with the signal's number, when the process is asked to
/// stop. A write to a closed pipe, or past a size limit, then fails instead of ending the process.
/// Call this before any other thread starts.
void on_interrupt(std::function<void(int)> handle);

}  // namespace onnxq::platform
