// Choosing which samples are used, and judging whether they are enough.
#pragma once

#include "data/reader.h"

namespace onnxq {

/// Applies `max_samples`, `seed` and `skip_bad`. What is kept stays in its order.
Reader select_samples(const Reader& reader, const SampleOptions& options, const Monitor& monitor);

/// Warns about very few samples, or samples that are all the same.
void warn_if_uninformative(const Reader& reader, std::string_view place, const Monitor& monitor);

}  // namespace onnxq
