// The one check that no command writes over a file that it reads, or writes one file twice.
#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "graph/model.h"
#include "onnxq/samples.h"

namespace onnxq {

/// Each call throws a `UsageError` if the file clashes with one claimed before. A `role` is what
/// the message calls the file, such as its flag. An empty path claims nothing.
class FileClaims {
 public:
  void read(std::string role, const std::filesystem::path& path);
  void read(std::string role, const SampleInput& samples);
  void write(std::string role, const std::filesystem::path& path);

  /// Loads a model, and claims its file, its external data and what its samples are made with.
  Model load(const std::string& role, const std::filesystem::path& path);

  /// Claims every path among the declared options, so that a new option cannot be forgotten.
  template <class Options>
  void add_options(Options options) {
    declare_options(options, [&]<class T>(const T& value, const Option& option) {
      const std::string flag = "--" + std::string(option.name);
      if constexpr (std::is_same_v<T, std::filesystem::path>) {
        option.is_output ? write(flag, value) : read(flag, value);
      } else if constexpr (std::is_same_v<T, SampleInput>) {
        read(flag, value);
      } else if constexpr (std::is_same_v<T, std::vector<std::filesystem::path>>) {
        read_lists(flag, value);
      }
    });
    if constexpr (requires { options.samples.text; }) read_sample_settings(options.samples);
  }

 private:
  enum class Use { read, read_samples, write };
  struct Claim {
    std::string role;
    std::filesystem::path path;
    Use use = Use::read;
  };

  void read_lists(const std::string& role, const std::vector<std::filesystem::path>& lists);
  /// A tokenizer or an audio configuration that is named stands for the files beside it too.
  void read_sample_settings(const SampleOptions& options);
  void add(Claim claim);

  std::vector<Claim> claims_;
};

}  // namespace onnxq
