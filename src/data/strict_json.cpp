#include "data/strict_json.h"

#include <set>

#include "core/containers.h"
#include "core/text.h"

namespace onnxq {

using Json = nlohmann::json;

Json parse_strictly(std::string_view text) {
  std::vector<std::set<std::string>> keys;
  const auto watch = [&](int depth, Json::parse_event_t event, const Json& value) {
    constexpr int kDeepest = 8;
    if (depth > kDeepest) fail("it is nested more than {} deep", kDeepest);
    if (event == Json::parse_event_t::object_start) keys.emplace_back();
    if (event == Json::parse_event_t::object_end) keys.pop_back();
    if (event == Json::parse_event_t::key && !keys.back().insert(value.get<std::string>()).second)
      fail("{} appears twice; keep one", quote(value.get<std::string>()));
    return true;
  };
  try {
    return Json::parse(text, watch, /*allow_exceptions=*/true, /*ignore_comments=*/true);
  } catch (const Json::exception& error) {
    const std::string_view message = error.what();
    fail("it is not valid JSON: {}", printable(message.substr(message.find(']') + 2)));
  }
}

void refuse_value(std::string_view key, const Json& value, std::string_view wanted) {
  constexpr size_t kLongest = 60;
  fail("`{}` is {}; it must be {}", key, printable(value.dump().substr(0, kLongest)), wanted);
}

void require_keys(const Json& object, std::initializer_list<std::string_view> known) {
  if (!object.is_object())
    fail("it must be an object with the keys {}", fmt::join(known.begin(), known.end(), ", "));
  for (const auto& [key, value] : object.items()) {
    if (!is_one_of(key, known))
      fail("the key {} is unknown; use {}", quote(key),
           fmt::join(known.begin(), known.end(), ", "));
  }
}

}  // namespace onnxq
