#include "runtime/lockstep.h"

#include <barrier>
#include <mutex>
#include <semaphore>
#include <thread>
#include <utility>

#include "core/text.h"

namespace onnxq {

void run_in_lockstep(const Runtime& runtime, size_t count,
                     const std::function<void(size_t, const Meet&)>& run) {
  std::counting_semaphore<> working(runtime.threads);
  bool all_started = true;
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
  const auto take_part = [&](size_t index) {
    meeting.arrive_and_wait();
    working.acquire();
    if (all_started) attempt([&] { run(index, meet); });
    working.release();
    meeting.arrive_and_drop();  // After a failure, the others go on without this one.
  };
  {
    std::vector<std::jthread> threads;
    threads.reserve(count);
    try {
      while (threads.size() + 1 < count) threads.emplace_back(take_part, threads.size() + 1);
    } catch (const std::exception&) {
      all_started = false;
      for (size_t i = threads.size() + 1; i < count; ++i) meeting.arrive_and_drop();
    }
    take_part(0);
  }
  if (!all_started) {
    fail("cannot start {} threads; raise the limit on memory or processes, or use --effort plain",
         count);
  }
  if (error) std::rethrow_exception(error);
}

}  // namespace onnxq
