#pragma once

namespace onnxq::cli {

/// Makes Ctrl-C and termination remove unfinished files and exit at once, whatever the runtime is
/// doing. Call it before any other thread starts.
void exit_cleanly_on_signals();

}  // namespace onnxq::cli
