#include "capture/stored_runs.h"

#include <cstring>
#include <ranges>

#include "capture/tapping.h"
#include "core/parallel.h"
#include "core/resources.h"
#include "core/tensor.h"
#include "core/text.h"
#include "data/bytes.h"
#include "data/npz.h"
#include "data/step_names.h"

namespace onnxq {
namespace fs = std::filesystem;
namespace {

Tensor strings_in(Bytes elements, Shape shape) {
  std::vector<std::string> texts;
  for (std::string_view rest = as_text(elements); rest.contains('\0');)
    rest.remove_prefix(texts.emplace_back(rest.substr(0, rest.find('\0'))).size() + 1);
  return make_tensor(std::move(shape), std::move(texts));
}

Sample read_stored_run(const fs::path& path) {
  const MappedFile file = map_file(path);
  Bytes rest = file.bytes;
  const auto take = [&](size_t size) {
    if (size > rest.size()) fail("{} is cut short", quote_path(path));
    return std::exchange(rest, rest.subspan(size)).first(size);
  };
  Sample sample;
  while (!rest.empty()) {
    tap::StoredValue header{};
    std::memcpy(&header, take(sizeof header).data(), sizeof header);
    const std::string name(as_text(take(header.name_size)));
    const Bytes sizes = take(header.rank * sizeof(int64_t));
    Shape shape(header.rank);
    std::ranges::copy(sizes, std::as_writable_bytes(std::span(shape)).begin());
    const auto type = static_cast<DataType>(header.type);
    const Bytes elements = take(header.bytes);
    sample.push_back({name, type == DataType::string ? strings_in(elements, shape)
                                                     : copy_tensor(type, shape, elements)});
  }
  return sample;
}

using RunsByStream = std::map<uint64_t, std::vector<uint64_t>>;

RunsByStream group_runs(const tap::ModelEntry& entry, uint64_t tap::KeptRun::* first_run) {
  RunsByStream streams;
  for (const tap::KeptRun& run : std::span(entry.kept).first(entry.kept_count)) {
    if (run.is_whole) streams[run.*first_run].push_back(run.number);
  }
  return streams;
}

}  // namespace

void save_runs(const tap::Ledger& ledger, size_t number, const fs::path& folder,
               CapturedModel& model) {
  const tap::ModelEntry& entry = ledger.models[number];
  RunsByStream streams = group_runs(entry, &tap::KeptRun::episode);
  // An input that never changes, such as a voice or a table of anchors, says nothing.
  if (streams.size() == 1) streams = group_runs(entry, &tap::KeptRun::stream);
  model.streams = streams.size();
  const size_t digits = std::max<size_t>(4, std::to_string(entry.started_runs).size());
  const auto numeral = [&](uint64_t run) { return fmt::format("{:0{}}", run, digits); };
  fs::create_directories(folder);
  std::vector<std::pair<uint64_t, std::string>> stems;
  for (const auto& [first, runs] : streams) {
    for (const uint64_t run : runs) {
      stems.emplace_back(run,
                         runs.size() == 1 ? numeral(run) : step_name(numeral(first), numeral(run)));
    }
  }
  model.samples = stems.size();
  // The user is waiting, but each thread holds a few copies of a sample.
  constexpr int kMostThreads = 4;
  const int threads = std::min(usable_cpus(), kMostThreads);
  parallel_ordered(stems.size(), threads, [&](size_t i) -> Commit {
    const fs::path stored = tap::run_file(ledger, number, stems[i].first);
    const std::string content = format_npz(read_stored_run(stored));
    fs::remove(stored);
    write_quickly(folder / (stems[i].second + ".npz"), content);
    return [&model, bytes = content.size()] { model.sample_bytes += bytes; };
  });
}

}  // namespace onnxq
