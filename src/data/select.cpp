#include "data/select.h"

#include <algorithm>
#include <random>

namespace onnxq {
namespace {

/// Not std::shuffle, whose result differs between standard libraries.
void shuffle(std::vector<size_t>& order, uint64_t seed) {
  std::mt19937_64 random(seed);
  for (size_t i = order.size(); i > 1; --i) std::swap(order[i - 1], order[random() % i]);
}

/// The first `most` of `order` that load. The count must be known before the first is used, so
/// this costs one more reading of each.
std::vector<size_t> keep_readable(const Reader& reader, const std::vector<size_t>& order,
                                  size_t most, const Monitor& monitor) {
  std::vector<size_t> kept;
  size_t skipped = 0;
  std::string first_failure;
  for (const size_t index : order) {
    if (kept.size() == most) break;
    try {
      reader.load(index);
      kept.push_back(index);
    } catch (const Error& error) {
      if (skipped++ == 0) first_failure = error.what();
    }
    if (monitor.progress && kept.size() < most) monitor.progress("checking", kept.size(), most);
  }
  if (monitor.progress) monitor.progress("checking", most, most);
  if (kept.empty()) fail("no sample can be read; the first is {}", first_failure);
  if (skipped > 0) {
    warn(monitor, fmt::format("skipped {}; the first is {}", count_of(skipped, "unreadable sample"),
                              first_failure));
  }
  return kept;
}

bool same_sample(const Sample& left, const Sample& right) {
  return std::ranges::equal(left, right, is_identical, &NamedTensor::tensor, &NamedTensor::tensor);
}

}  // namespace

Reader select_samples(const Reader& reader, const SampleOptions& options, const Monitor& monitor) {
  const size_t most = std::min(reader.size, options.max_samples.value_or(reader.size));
  // Images are often sorted by class, so the first few are no fair choice.
  const bool draw = reader.holds_images && most < reader.size && options.state.empty();
  if (!draw && !options.skip_bad) return {most, reader.load, reader.describe};

  std::vector<size_t> order(reader.size);
  std::ranges::generate(order, [next = size_t{0}]() mutable { return next++; });
  if (draw) {
    shuffle(order, options.seed);
    note(monitor,
         fmt::format("drawing {} of {} images with --seed {}", most, reader.size, options.seed));
  }
  if (options.skip_bad) order = keep_readable(reader, order, most, monitor);
  order.resize(std::min(order.size(), most));
  std::ranges::sort(order);
  const auto kept = std::make_shared<const std::vector<size_t>>(std::move(order));
  return {kept->size(), [reader, kept](size_t i) { return reader.load((*kept)[i]); },
          [reader, kept](size_t i) { return reader.describe((*kept)[i]); }};
}

void warn_if_uninformative(const Reader& reader, std::string_view place, const Monitor& monitor) {
  constexpr size_t kFewestWithoutWarning = 4;
  const Sample first = reader.load(0);
  size_t same = 1;
  while (same < reader.size && same_sample(first, reader.load(same))) ++same;
  if (reader.size > 1 && same == reader.size) {
    warn(monitor, fmt::format("all {} samples of {} are identical; use varied, real inputs",
                              reader.size, place));
  } else if (reader.size < kFewestWithoutWarning) {
    warn(monitor, fmt::format("using only {} of {}, too few to stand for real use; 100 is typical",
                              count_of(reader.size, "sample"), place));
  }
}

}  // namespace onnxq
