#pragma once

#include <gmock/gmock.h>

#include <string>

#include "onnxq/error.h"

namespace onnxq {

/// Matches a callable that throws an `Error` whose message holds each of `parts`.
template <class... Parts>
auto fails_with(const Parts&... parts) {
  return testing::ThrowsMessage<Error>(testing::AllOf(testing::HasSubstr(std::string(parts))...));
}

}  // namespace onnxq
