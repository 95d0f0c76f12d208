// From the times of one kind of work in several sizes to its price.
#pragma once

#include "target/costs.h"

namespace onnxq {

struct TimedLoad {
  Load load;
  double nanoseconds = 0;  ///< A difference of two times, so noise can make it negative.
};

/// The price with the least relative error and no negative term, to three digits.
Price fit_price(std::span<const TimedLoad> timed);

}  // namespace onnxq
