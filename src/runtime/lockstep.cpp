#include "runtime/lockstep.h"

#include <barrier>
#include <mutex>
#include <semaphore>
#include <utility>

#include "core/parallel.h"

namespace onnxq {

void run_in_lockstep(const Runtime& runtime, size_t count,
                     const std::function<void(size_t, const Meet&)>& run) {
  std::counting_semaphore<> working(runtime.threads);
  std::mutex mutex;
  std::function<void()> pending;
  std::exception_ptr error;
  const auto attempt = [&](const std::function<void()>& work) noexcept {
    try {
      work();
    } catch (...) {
      const std::scoped_lock lock(mutex);
      if (!error) error = std::current_exception();
    }
  };
  std::barrier meeting(static_cast<ptrdiff_t>(count), [&]() noexcept {
    if (pending) attempt(std::exchange(pending, {}));
  });
  const Meet meet = [&](const std::function<void()>& action) {
    {
      const std::scoped_lock lock(mutex);
      pending = action;
    }
    working.release();
    meeting.arrive_and_wait();
    working.acquire();
  };
  // No run can finish before all have started, so each gets its own thread.
  parallel_for(count, static_cast<int>(count), [&](size_t index) {
    meeting.arrive_and_wait();
    working.acquire();
    attempt([&] { run(index, meet); });
    working.release();
    meeting.arrive_and_drop();  // After a failure, the others go on without this one.
  });
  if (error) std::rethrow_exception(error);
}

}  // namespace onnxq
