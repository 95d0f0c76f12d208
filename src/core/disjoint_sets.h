#pragma once

#include <cstddef>
#include <numeric>
#include <vector>

namespace onnxq {

/// Union-find over 0, 1, 2, ... A set is represented by its lowest member.
class DisjointSets {
 public:
  explicit DisjointSets(size_t size = 0) : parents_(size) {
    std::iota(parents_.begin(), parents_.end(), 0);  // NOLINT: libc++ lacks ranges::iota.
  }

  size_t size() const { return parents_.size(); }
  size_t add() { return parents_.emplace_back(parents_.size()); }

  size_t find(size_t member) {
    while (parents_[member] != member) member = parents_[member] = parents_[parents_[member]];
    return member;
  }

  void join(size_t a, size_t b) {
    a = find(a);
    b = find(b);
    parents_[a < b ? b : a] = a < b ? a : b;
  }

 private:
  std::vector<size_t> parents_;
};

}  // namespace onnxq
