#include "calibrate/shards.h"

#include <fmt/ranges.h>

#include <cstring>
#include <ranges>

#include "data/reader.h"
#include "data/spool.h"

namespace onnxq {
namespace fs = std::filesystem;
namespace {

/// Guards against mix-ups, not against forgery. Saved files depend on it: never change it.
class Checksum {
 public:
  /// Pieces that are multiples of 8 bytes long give the same result however they are cut.
  void add(Bytes bytes) {
    for (size_t i = 0; i < bytes.size(); i += sizeof state_) {
      uint64_t word = 0;
      std::memcpy(&word, &bytes[i], std::min(sizeof word, bytes.size() - i));
      state_ = (state_ ^ word) * 0x9e3779b97f4a7c15;
      state_ ^= state_ >> 29;
    }
  }

  std::string text() const { return fmt::format("{:016x}", state_); }

 private:
  uint64_t state_ = 1;
};

/// Rewrites keep a tensor's name for as long as they keep its values, and name one that they make
/// after the user's tensor that it leads to. One that they rescale is told apart by its factors.
std::string provenance_key(const Model& prepared, const std::string& name) {
  std::string key = user_name(prepared, name);
  const TensorOrigin* origin = lookup(prepared.origins, name);
  if (origin && !origin->scale.empty()) {
    Checksum factors;
    factors.add(std::as_bytes(std::span(origin->scale)));
    key += " rescaled " + factors.text();
  }
  return printable(key);
}

/// Keeps only the tensors that both cover: part of the samples would give too narrow a range.
void add_shard(SavedStatistics& total, const SavedStatistics& part) {
  total.samples += part.samples;
  std::erase_if(total.tensors,
                [&](const auto& entry) { return !part.tensors.contains(entry.first); });
  for (auto& [key, seen] : total.tensors) {
    const TensorStatistics& more = part.tensors.at(key);
    if (seen.runs > 0 && more.runs > 0 && seen.channel_axis != more.channel_axis)
      seen.channels.clear();
    seen += more;
  }
}

}  // namespace

std::string sample_fingerprint(const Sample& sample) {
  Checksum checksum;
  for (const NamedTensor& input : sample) {
    checksum.add(input.tensor.bytes());
    if (input.tensor.type != DataType::string) continue;
    // With its closing zero, so that "ab", "c" differs from "a", "bc".
    for (const std::string& text : input.tensor.values<std::string>())
      checksum.add(std::as_bytes(std::span(text.c_str(), text.size() + 1)));
  }
  return checksum.text();
}

std::vector<fs::path> split_lists(const std::vector<fs::path>& given) {
  std::vector<fs::path> paths;
  for (const fs::path& path : given) {
    std::error_code ignored;
    if (fs::exists(path, ignored)) {
      paths.push_back(path);
      continue;
    }
    for (const auto part : std::views::split(path.native(), ',')) {
      if (!part.empty()) paths.emplace_back(part.begin(), part.end());
    }
  }
  if (paths.empty()) fail_usage("--stats names no file");
  return paths;
}

std::string model_fingerprint(const fs::path& path, const Model& model) {
  Checksum checksum;
  uint64_t file_size = 0;
  read_blocks(path, [&](Bytes block) {
    checksum.add(block);
    file_size += block.size();
  });
  if (model.stored_bytes > file_size) {
    const std::map<std::string, Tensor> sorted(model.constants.begin(), model.constants.end());
    for (const Tensor& tensor : std::views::values(sorted)) checksum.add(tensor.bytes());
  }
  return checksum.text();
}

Statistics key_by_provenance(Statistics statistics, const Model& prepared,
                             const std::vector<std::string>& observed) {
  Statistics result;
  for (const std::string& name : observed) {
    result[provenance_key(prepared, name)] = std::move(statistics[name]);
  }
  return result;
}

Statistics key_by_name(const SavedStatistics& saved, const Model& prepared,
                       const std::vector<std::string>& observed, const Monitor& monitor) {
  Statistics result;
  std::vector<std::string> missing;
  for (const std::string& name : observed) {
    const TensorStatistics* seen = lookup(saved.tensors, provenance_key(prepared, name));
    if (!seen) missing.push_back(user_name(prepared, name));
    if (seen && seen->runs > 0) result[name] = *seen;
  }
  if (!missing.empty()) {
    warn(monitor, fmt::format("the saved statistics lack {}, which stay in float; run `onnxq "
                              "calibrate` again with this version and the same --target",
                              quote_list(missing)));
  }
  return result;
}

SavedStatistics merge_shards(const std::vector<fs::path>& paths, const std::string& fingerprint,
                             const Monitor& monitor) {
  std::optional<SavedStatistics> total;
  NameMap<fs::path> by_content;
  for (const fs::path& path : split_lists(paths)) {
    const MappedFile file = map_file(path);
    SavedStatistics shard =
        blaming(quote_path(path), [&] { return parse_statistics(as_text(file.bytes)); });
    if (shard.model != fingerprint) {
      fail("{} was made from another model (fingerprint {}, not {}); calibrate this one",
           quote_path(path), printable(shard.model), fingerprint);
    }
    Checksum content;
    content.add(file.bytes);
    if (const auto [earlier, is_new] = by_content.emplace(content.text(), path); !is_new) {
      warn(monitor, fmt::format("{} and {} are the same, so their samples count twice",
                                quote_path(earlier->second), quote_path(path)));
    }
    if (total) {
      add_shard(*total, shard);
    } else {
      total = std::move(shard);
    }
  }
  return std::move(*total);
}

}  // namespace onnxq
