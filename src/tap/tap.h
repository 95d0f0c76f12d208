// The tap is a small library that onnxq puts into the user's program. These are its entries, for
// the hooks on ONNX Runtime's C API (c_api.cpp) and on its Python classes (session_hook.py).
// None throws or prints: what goes wrong is noted in the ledger.
#pragma once

#include <array>
#include <cstdint>

namespace onnxq::tap {

/// A view of an input or output.
struct Value {
  const char* name;
  /// As in ONNX. 0 for what cannot be read, such as a sequence or a tensor on a GPU.
  int64_t type;
  uint64_t rank;
  const int64_t* shape;
  const void* data;
  uint64_t bytes;
};

/// What the end of a run must know of its start.
struct Run {
  int64_t model = -1;
  uint64_t number = 0;
  uint64_t stream = 0;
  uint64_t episode = 0;
  uint64_t start = 0;
  uint64_t sampling = 0;  ///< The nanoseconds that came before `start`.
  uint64_t thread = 0;
  bool is_stored = false;
  std::array<uint64_t, 16> input_shapes{};
};
static_assert(sizeof(Run) <= 256, "session_hook.py sets this much aside");

extern "C" {

/// For onnxq itself: before the program starts, and to stop processes that outlive it.
[[gnu::visibility("default")]] bool onnxq_tap_open();
[[gnu::visibility("default")]] void onnxq_tap_close();

/// To be called once ONNX Runtime is found. Returns whether runs' values are wanted.
[[gnu::visibility("default")]] bool onnxq_tap_attach();

/// The number of a model that is being loaded from `path`, or else from `bytes`. -1 on failure.
[[gnu::visibility("default")]] int64_t onnxq_tap_model(const char* path, const void* bytes,
                                                       uint64_t size);
/// The file to load in the model's place, or null.
[[gnu::visibility("default")]] const char* onnxq_tap_replacement(int64_t model);
[[gnu::visibility("default")]] void onnxq_tap_swapped(int64_t model);
/// `model` may be -1.
[[gnu::visibility("default")]] void onnxq_tap_problem(int64_t model, const char* message);

/// `since` is when the hook took over, in nanoseconds of the steady clock.
[[gnu::visibility("default")]] void onnxq_tap_begin(Run* run, int64_t model, uint64_t since,
                                                    const Value* inputs, uint64_t count);
[[gnu::visibility("default")]] void onnxq_tap_end(const Run* run, bool succeeded, uint64_t since,
                                                  const Value* outputs, uint64_t count);
}

}  // namespace onnxq::tap
