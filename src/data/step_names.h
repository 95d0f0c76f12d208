// Sample files named `STREAM.stepN.npz` are steps of one stream, such as a recording or a
// generation. A name outlasts every reader and every copy of the files, which a list beside them
// would not.
#pragma once

#include <string>
#include <string_view>

namespace onnxq {

/// A file's name without its extension.
std::string step_name(std::string_view stream, std::string_view step);

/// The stream of the sample that is described so. Empty if it stands alone.
std::string stream_of_sample(std::string_view description);

}  // namespace onnxq
