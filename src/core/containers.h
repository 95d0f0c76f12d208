// Hash containers keyed by name. Their order is arbitrary: never let it reach an output.
#pragma once

#include <algorithm>
#include <initializer_list>
#include <string>
#include <string_view>
#include <unordered_map>
#include <unordered_set>

namespace onnxq {

template <class Value>
using NameMap = std::unordered_map<std::string, Value>;
using NameSet = std::unordered_set<std::string>;

/// The value under `key`, or null.
template <class Map, class Key>
auto* lookup(Map& map, const Key& key) {
  const auto found = map.find(key);
  return found == map.end() ? nullptr : &found->second;
}

inline bool is_one_of(std::string_view name, std::initializer_list<std::string_view> names) {
  return std::ranges::find(names, name) != names.end();
}

}  // namespace onnxq
