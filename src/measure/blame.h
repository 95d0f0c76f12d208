// Telling a fault in the user's model from one that onnxq put there.
#pragma once

#include "runtime/session.h"

namespace onnxq {

/// Most models that the runtime is given are onnxq's rewrites. So when one fails, the user's own
/// `models` are tried in the same way: if they work, the error is an internal one.
[[noreturn]] void assign_blame(const Runtime& runtime,
                               const std::vector<std::filesystem::path>& models,
                               const RuntimeFailure& failure);

/// A provider may refuse a valid model, or even fail to compile one that it took. Throws an error
/// that says so, with `doubts` about the model, if the CPU has no such trouble with `quantized`.
void blame_provider(const Runtime& runtime, const Model& quantized, const RuntimeFailure& failure,
                    const std::vector<std::string>& doubts = {});

template <class Work>
auto checking_blame(const Runtime& runtime, const std::vector<std::filesystem::path>& models,
                    const Work& work) {
  try {
    return work();
  } catch (const RuntimeFailure& failure) {
    assign_blame(runtime, models, failure);
  }
}

}  // namespace onnxq
