#include "tap/streams.h"

#include <cstring>
#include <utility>
#include <vector>

#include "tap/shared.h"

namespace onnxq::tap {
namespace {

enum MarkKind : uint64_t { kState, kGrownShape, kTokens, kContext };
constexpr int64_t kInt32 = 6;
constexpr int64_t kInt64 = 7;

/// A hash of a few words from all over the tensor, so that a large cache costs no more than a small
/// one. 0 for what could be equal by chance: a few values, or one value throughout.
uint64_t content_hash(const Value& value) {
  constexpr size_t kMostWords = 128;
  const size_t all = value.bytes / sizeof(uint64_t);
  if (value.type == 0 || all < 2) return 0;
  const size_t count = std::min(all, kMostWords);
  std::array<uint64_t, kMostWords> words{};
  for (size_t i = 0; i < count; ++i) {
    // An even step would meet the same column of each row.
    const size_t place = count == all ? i : (i * 0x9e3779b97f4a7c15 >> 11) % all;
    std::memcpy(&words[i], static_cast<const char*>(value.data) + place * sizeof(uint64_t),
                sizeof(uint64_t));
  }
  if (std::cmp_equal(std::count(words.begin(), words.begin() + count, words[0]), count)) return 0;
  boost::hash2::xxhash_64 hash(value.bytes);
  hash.update(words.data(), count * sizeof(uint64_t));
  return hash.result();
}

/// 0 unless it could be a cache.
uint64_t shape_hash(const Value& value) {
  const std::span shape(value.shape, value.rank);
  if (shape.size() < 3 || std::ranges::contains(shape, 0)) return 0;
  boost::hash2::xxhash_64 hash;
  hash.update(shape.data(), shape.size_bytes());
  return hash.result();
}

/// Of each row of tokens without its last `left_out`. Beam search changes the order of the rows.
std::vector<uint64_t> token_hashes(const Value& value, int64_t left_out) {
  constexpr int64_t kMostRows = 8;
  if ((value.type != kInt32 && value.type != kInt64) || value.rank != 2 ||
      value.shape[1] <= left_out || std::strstr(value.name, "ids") == nullptr ||
      std::strstr(value.name, "position") || std::strstr(value.name, "type"))
    return {};
  const size_t width = value.type == kInt32 ? sizeof(int32_t) : sizeof(int64_t);
  std::vector<uint64_t> hashes;
  for (int64_t row = 0; row < std::min(value.shape[0], kMostRows); ++row) {
    boost::hash2::xxhash_64 hash;
    hash.update(static_cast<const char*>(value.data) + row * value.shape[1] * width,
                (value.shape[1] - left_out) * width);
    hashes.push_back(hash.result());
  }
  return hashes;
}

/// Fingerprints of one kind, which no other model's can equal.
struct Prints {
  const Run& run;
  MarkKind kind;
  std::vector<uint64_t> all;

  void add(uint64_t hash) {
    // A shape says little, so it only links the runs of one thread.
    const uint64_t thread = kind == kGrownShape ? run.thread : 0;
    if (hash != 0) all.push_back(hash_of({hash, kind, static_cast<uint64_t>(run.model), thread}));
  }
};

std::span<Mark> bucket_of(Ledger& ledger, uint64_t fingerprint) {
  return ledger.marks[fingerprint % ledger.marks.size()];
}

Mark* find_mark(Ledger& ledger, uint64_t fingerprint) {
  const std::span<Mark> bucket = bucket_of(ledger, fingerprint);
  const auto found = std::ranges::find(bucket, fingerprint, &Mark::fingerprint);
  return found == bucket.end() ? nullptr : &*found;
}

/// The newest that is there, or one of age 0.
Mark newest_mark(Ledger& ledger, const Prints& prints) {
  Mark newest{};
  for (const uint64_t fingerprint : prints.all) {
    Mark* mark = find_mark(ledger, fingerprint);
    if (mark && mark->age > newest.age) newest = *mark;
    // The next generation will grow through the same shapes.
    if (mark && prints.kind == kGrownShape) *mark = {};
  }
  return newest;
}

void set_marks(Ledger& ledger, const Prints& prints) {
  for (const uint64_t fingerprint : prints.all) {
    Mark* mark = find_mark(ledger, fingerprint);
    if (!mark) mark = &*std::ranges::min_element(bucket_of(ledger, fingerprint), {}, &Mark::age);
    *mark = {fingerprint, ++ledger.mark_count, prints.run.stream, prints.run.episode};
  }
}

}  // namespace

void find_stream(Ledger& ledger, Run& run, std::span<const Value> inputs) {
  constexpr size_t kSmallestContext = 1024;
  Prints states{run, kState};
  Prints shapes{run, kGrownShape};
  Prints prefixes{run, kTokens};
  Prints tokens{run, kTokens};
  Prints contexts{run, kContext};
  for (const Value& input : inputs) {
    const uint64_t content = content_hash(input);
    states.add(content);
    const bool is_integer = input.type == kInt32 || input.type == kInt64;
    if (inputs.size() > 1 && !is_integer && input.bytes >= kSmallestContext) contexts.add(content);
    for (const uint64_t hash : token_hashes(input, 1)) prefixes.add(hash);
    for (const uint64_t hash : token_hashes(input, 0)) tokens.add(hash);
    const uint64_t shape = shape_hash(input);
    if (std::ranges::contains(run.input_shapes, shape)) continue;
    if (shapes.all.size() < run.input_shapes.size()) run.input_shapes[shapes.all.size()] = shape;
    shapes.add(shape);
  }
  const Lock lock(ledger);
  const Mark by_shape = newest_mark(ledger, shapes);
  Mark earlier = newest_mark(ledger, states);
  if (earlier.age == 0) earlier = by_shape;
  if (earlier.age == 0) earlier = newest_mark(ledger, prefixes);
  const bool continues = earlier.age != 0;
  run.stream = continues ? earlier.stream : run.number;
  if (!continues) earlier = newest_mark(ledger, contexts);
  run.episode = earlier.age != 0 ? earlier.episode : run.number;
  set_marks(ledger, tokens);
  set_marks(ledger, contexts);
}

void mark_outputs(Ledger& ledger, const Run& run, std::span<const Value> outputs) {
  Prints states{run, kState};
  Prints shapes{run, kGrownShape};
  for (const Value& output : outputs) {
    states.add(content_hash(output));
    if (const uint64_t shape = shape_hash(output); !std::ranges::contains(run.input_shapes, shape))
      shapes.add(shape);
  }
  const Lock lock(ledger);
  set_marks(ledger, states);
  set_marks(ledger, shapes);
}

}  // namespace onnxq::tap
