// A parallel loop whose result does not depend on the number of threads.
#pragma once

#include <cstddef>
#include <functional>
#include <memory>

namespace onnxq {

/// What an item adds to shared state. May be empty.
using Commit = std::function<void()>;

/// Calls `work(0)` ... `work(count - 1)` on up to `threads` threads, the caller's among them, and
/// runs the commits that they return one at a time in index order, so that float sums come out the
/// same for any thread count. Only a few commits per thread ever wait.
///
/// `report(done)` is called on the caller's thread. After an exception no new item starts, and the
/// one from the lowest index is rethrown.
void parallel_ordered(size_t count, int threads, const std::function<Commit(size_t)>& work,
                      const std::function<void(size_t)>& report = {});

/// While the result lives, all loops share one pool of threads. Otherwise each starts its own.
std::shared_ptr<const void> keep_threads();

/// For items that share nothing.
void parallel_for(size_t count, int threads, const std::function<void(size_t)>& work);

}  // namespace onnxq
