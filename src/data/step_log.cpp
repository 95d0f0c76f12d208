#include "data/step_log.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <unordered_map>

#include "core/containers.h"
#include "data/spool.h"

namespace onnxq {
namespace {

/// Slices with consecutive numbers.
struct SliceRun {
  size_t first = 0;
  size_t count = 0;
};

struct LoggedTensor {
  std::string name;
  DataType type = DataType::undefined;
  Shape shape;
  std::optional<int> axis;  ///< Along which it is sliced. Without one, it is a single slice.
  std::vector<SliceRun> runs;
};

/// Calls `copy(place in the tensor, place in the slice, bytes)` for each piece of a slice.
void for_each_piece(const Tensor& tensor, std::optional<int> axis, size_t slice, const auto& copy) {
  const AxisLayout layout = layout_around(tensor.shape, axis);
  const size_t width = byte_size(tensor.type, layout.inner);
  for (size_t outer = 0; outer < layout.outer; ++outer)
    copy((outer * layout.channels + slice) * width, outer * width, width);
}

std::vector<std::string> slices_of(const Tensor& tensor, std::optional<int> axis) {
  std::vector<std::string> slices(layout_around(tensor.shape, axis).channels);
  const std::string_view bytes = as_text(tensor.bytes());
  for (size_t i = 0; i < slices.size(); ++i) {
    for_each_piece(tensor, axis, i, [&](size_t from, size_t, size_t size) {
      slices[i] += bytes.substr(from, size);
    });
  }
  return slices;
}

/// For each of the slices `now`, its place among those `before`.
using Matches = std::vector<std::optional<size_t>>;

Matches match_slices(const std::vector<std::string>& now, const std::vector<std::string>& before) {
  std::unordered_map<std::string_view, size_t> places;
  Matches matches(now.size());
  for (size_t i = 0; i < now.size(); ++i) {
    if (i < before.size() && now[i] == before[i]) {
      matches[i] = i;
      continue;
    }
    if (places.empty()) {
      for (size_t j = 0; j < before.size(); ++j) places.emplace(before[j], j);
    }
    if (const size_t* place = lookup(places, now[i])) matches[i] = *place;
  }
  return matches;
}

bool can_continue(const Tensor& before, const Tensor& now, int axis) {
  if (before.type != now.type || before.rank() != now.rank() || axis >= now.rank()) return false;
  Shape shape = before.shape;
  shape[axis] = now.shape[axis];
  // A slice's entry in the log must be small beside the slice.
  constexpr size_t kFewestBytes = 16;
  return shape == now.shape && now.shape[axis] > 1 &&
         now.bytes().size() / now.shape[axis] >= kFewestBytes;
}

size_t count_matched(const Matches& matches) {
  return std::ranges::count_if(matches, [](const auto& place) { return place.has_value(); });
}

/// The axis along which the largest share of `now` repeats `before`.
std::optional<int> choose_axis(const Tensor& before, const Tensor& now) {
  std::optional<int> best;
  double best_share = 0;
  for (int axis = 0; axis < now.rank(); ++axis) {
    if (!can_continue(before, now, axis)) continue;
    const Matches matches = match_slices(slices_of(now, axis), slices_of(before, axis));
    const double share =
        static_cast<double>(count_matched(matches)) / static_cast<double>(matches.size());
    if (share <= best_share) continue;
    best = axis;
    best_share = share;
  }
  return best;
}

/// Where each slice of the tensors of one name lies in the file, by its number.
using SliceOffsets = std::vector<uint64_t>;

class LogWriter {
 public:
  explicit LogWriter(const ByteSink& sink) : sink_(sink) {}

  LoggedTensor add(const NamedTensor& entry, SliceOffsets& offsets) {
    Latest& latest = latest_[entry.name];
    if (!is_identical(latest.tensor, entry.tensor)) latest = store(entry.tensor, latest, offsets);
    LoggedTensor logged{entry.name, entry.tensor.type, entry.tensor.shape, latest.axis};
    for (const size_t number : latest.numbers) {
      if (logged.runs.empty() || logged.runs.back().first + logged.runs.back().count != number)
        logged.runs.push_back({number});
      ++logged.runs.back().count;
    }
    return logged;
  }

 private:
  struct Latest {
    Tensor tensor;
    std::optional<int> axis;
    std::vector<size_t> numbers;  ///< Of its slices.
  };

  Latest store(const Tensor& tensor, const Latest& before, SliceOffsets& offsets) {
    Latest now{tensor, before.axis};
    if (tensor.size() == 0) return {tensor};
    std::vector<std::string> slices;
    Matches matches;
    if (now.axis && can_continue(before.tensor, tensor, *now.axis)) {
      slices = slices_of(tensor, now.axis);
      matches = match_slices(slices, slices_of(before.tensor, now.axis));
    }
    if (count_matched(matches) == 0) {
      // Slices along another axis share nothing, so this tensor is written whole.
      now.axis = choose_axis(before.tensor, tensor);
      slices = slices_of(tensor, now.axis);
      matches.assign(slices.size(), std::nullopt);
    }
    if (!now.axis) align();
    for (size_t i = 0; i < slices.size(); ++i) {
      now.numbers.push_back(matches[i] ? before.numbers[*matches[i]] : offsets.size());
      if (matches[i]) continue;
      offsets.push_back(written_);
      write(std::as_bytes(std::span(slices[i])));
    }
    return now;
  }

  void align() {
    static constexpr std::array<std::byte, kTensorAlignment> kZeros{};
    write(std::span(kZeros).first(-written_ % kTensorAlignment));
  }

  void write(Bytes bytes) {
    sink_(bytes);
    written_ += bytes.size();
  }

  const ByteSink& sink_;
  NameMap<Latest> latest_;
  uint64_t written_ = 0;
};

Tensor restore(const LoggedTensor& logged, const SliceOffsets& offsets, const MappedFile& file) {
  // Samples that share a large tensor, such as an encoder's output, then share its memory too.
  if (!logged.axis && !logged.runs.empty())
    return {logged.type, logged.shape, {file.owner, &file.bytes[offsets[logged.runs[0].first]]}};
  const TensorBuffer buffer = allocate_tensor(logged.type, logged.shape);
  size_t slice = 0;
  for (const SliceRun& run : logged.runs) {
    for (size_t number = run.first; number < run.first + run.count; ++number) {
      const Bytes stored = file.bytes.subspan(offsets[number]);
      for_each_piece(buffer.tensor, logged.axis, slice++, [&](size_t to, size_t from, size_t size) {
        std::memcpy(&buffer.bytes[to], &stored[from], size);
      });
    }
  }
  return buffer.tensor;
}

struct StepLog {
  std::vector<std::vector<LoggedTensor>> steps;
  NameMap<SliceOffsets> offsets;
  SourceFile file;
};

}  // namespace

Reader log_steps(const std::function<void(const StepRecorder&)>& produce) {
  const auto log = std::make_shared<StepLog>();
  log->file = spool("steps", [&](const ByteSink& sink) {
    LogWriter writer(sink);
    produce([&](const Sample& sample) {
      std::vector<LoggedTensor>& step = log->steps.emplace_back();
      for (const NamedTensor& entry : sample)
        step.push_back(writer.add(entry, log->offsets[entry.name]));
    });
  });
  const auto load = [log](size_t step) {
    const MappedFile file = map_file(log->file.path);
    Sample sample;
    for (const LoggedTensor& logged : log->steps[step])
      sample.push_back({logged.name, restore(logged, log->offsets.at(logged.name), file)});
    return sample;
  };
  return {log->steps.size(), load, [](size_t step) { return fmt::format("step {}", step + 1); }};
}

}  // namespace onnxq
