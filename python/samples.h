// Python's arrays as samples.
#pragma once

#include <nanobind/nanobind.h>

#include "onnxq/samples.h"

namespace onnxq::python {

/// From a list of dicts of C-contiguous arrays, which are shared and not copied.
Samples wrap_samples(const nanobind::list& samples);

}  // namespace onnxq::python
