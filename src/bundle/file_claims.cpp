#include "bundle/file_claims.h"

#include "bundle/model_folder.h"
#include "calibrate/shards.h"
#include "core/text.h"
#include "data/folder.h"
#include "data/recognise.h"
#include "graph/io.h"

namespace onnxq {
namespace fs = std::filesystem;
namespace {

/// Names alone would miss a second mount of a folder, or a file system that ignores case.
bool is_same_file(const fs::path& a, const fs::path& b) {
  std::error_code ignored;
  return real_path(a) == real_path(b) || fs::equivalent(a, b, ignored);
}

}  // namespace

void FileClaims::read(std::string role, const fs::path& path) {
  add({std::move(role), path, Use::read});
}

void FileClaims::read(std::string role, const SampleInput& samples) {
  if (const auto* path = std::get_if<fs::path>(&samples))
    add({std::move(role), *path, Use::read_samples});
}

void FileClaims::read_lists(const std::string& role, const std::vector<fs::path>& lists) {
  if (lists.empty()) return;
  for (const fs::path& path : split_lists(lists)) read(role, path);
}

void FileClaims::read_sample_settings(const SampleOptions& options) {
  for (const fs::path& named : {options.text.tokenizer, options.audio_config}) {
    if (named.empty()) continue;
    for (const fs::path& file : settings_beside(is_folder(named) ? named / "" : named))
      read("the samples' settings", file);
  }
}

void FileClaims::write(std::string role, const fs::path& path) {
  add({std::move(role), path, Use::write});
}

Model FileClaims::load(const std::string& role, const fs::path& path) {
  read(role, path);
  Model model = load_model(path);
  for (const fs::path& file : model.data_files) read("the external data of " + role, file);
  for (const fs::path& file : files_beside(model)) read("a file that goes with " + role, file);
  return model;
}

void FileClaims::add(Claim claim) {
  std::error_code ignored;
  // A terminal or /dev/null keeps nothing that could be lost.
  if (claim.path.empty() || fs::is_character_file(claim.path, ignored)) return;
  for (const Claim& earlier : claims_) {
    const Claim& written = claim.use == Use::write ? claim : earlier;
    const Claim& other = claim.use == Use::write ? earlier : claim;
    if (written.use != Use::write || written.role == other.role) continue;
    const bool clashes = other.use == Use::read_samples
                             ? fs::is_regular_file(written.path, ignored) &&
                                   holds_samples_of(written.path, other.path)
                             : is_same_file(written.path, other.path);
    if (clashes) {
      fail_usage("{} would overwrite {}, which is {} {}; choose another name", written.role,
                 quote_path(written.path), other.use == Use::write ? "also written as" : "read as",
                 other.role);
    }
  }
  claims_.push_back(std::move(claim));
}

}  // namespace onnxq
