#include "core/parallel.h"

#include <algorithm>
#include <condition_variable>
#include <exception>
#include <map>
#include <mutex>
#include <optional>
#include <system_error>
#include <thread>
#include <vector>

namespace onnxq {
namespace {

/// Hands out indices, at most `window` ahead of the first uncommitted one.
class OrderedQueue {
 public:
  OrderedQueue(size_t count, size_t window) : count_(count), window_(window) {}

  std::optional<size_t> take() {
    std::unique_lock lock(mutex_);
    changed_.wait(lock, [&] { return error_ || next_ == count_ || next_ - committed_ < window_; });
    if (error_ || next_ == count_) return std::nullopt;
    return next_++;
  }

  /// Returns how many items are committed.
  size_t finish(size_t index, Commit commit) {
    const std::scoped_lock lock(mutex_);
    waiting_.emplace(index, std::move(commit));
    while (auto ready = waiting_.extract(committed_)) {
      if (ready.mapped()) ready.mapped()();
      ++committed_;
    }
    changed_.notify_all();
    return committed_;
  }

  void abort(size_t index, std::exception_ptr error) {
    const std::scoped_lock lock(mutex_);
    if (!error_ || index < error_index_) {
      error_ = std::move(error);
      error_index_ = index;
    }
    changed_.notify_all();
  }

  void rethrow() const {
    if (error_) std::rethrow_exception(error_);
  }

 private:
  std::mutex mutex_;
  std::condition_variable changed_;
  size_t count_;
  size_t window_;
  size_t next_ = 0;
  size_t committed_ = 0;
  std::map<size_t, Commit> waiting_;
  std::exception_ptr error_;
  size_t error_index_ = 0;
};

/// Threads that wait for work. A loop inside another borrows those that are idle, so no more
/// threads run than the widest loop asked for.
class ThreadPool {
 public:
  ~ThreadPool() {
    const std::scoped_lock lock(mutex_);
    is_closing_ = true;
    changed_.notify_all();
  }

  /// Calls `own`, while up to `helpers` idle threads call `help`. Neither may throw.
  void share(size_t helpers, const std::function<void()>& help, const std::function<void()>& own) {
    Request request{help, helpers};
    std::unique_lock lock(mutex_);
    try {
      while (threads_.size() < helpers) threads_.emplace_back([this] { serve(); });
    } catch (const std::system_error&) {  // NOLINT(bugprone-empty-catch)
      // A limit on memory or processes. Fewer threads give the same result.
    }
    requests_.push_back(&request);
    changed_.notify_all();
    lock.unlock();
    own();
    lock.lock();
    std::erase(requests_, &request);
    changed_.wait(lock, [&] { return request.helping == 0; });
  }

 private:
  struct Request {
    const std::function<void()>& help;
    size_t wanted = 0;
    size_t helping = 0;
  };

  void serve() {
    std::unique_lock lock(mutex_);
    for (;;) {
      changed_.wait(lock, [&] { return is_closing_ || !requests_.empty(); });
      if (is_closing_) return;
      Request& request = *requests_.front();
      if (--request.wanted == 0) requests_.erase(requests_.begin());
      ++request.helping;
      lock.unlock();
      request.help();
      lock.lock();
      --request.helping;
      changed_.notify_all();
    }
  }

  std::mutex mutex_;
  std::condition_variable changed_;
  std::vector<Request*> requests_;
  bool is_closing_ = false;
  std::vector<std::jthread> threads_;  // Last, so that they are joined first.
};

std::shared_ptr<ThreadPool> shared_pool() {
  static std::mutex mutex;
  static std::weak_ptr<ThreadPool> alive;
  const std::scoped_lock lock(mutex);
  std::shared_ptr<ThreadPool> pool = alive.lock();
  if (!pool) alive = pool = std::make_shared<ThreadPool>();
  return pool;
}

void run(size_t count, int threads, size_t window, const std::function<Commit(size_t)>& work,
         const std::function<void(size_t)>& report) {
  OrderedQueue queue(count, window);
  const auto drain = [&](bool reports) {
    while (const std::optional<size_t> index = queue.take()) {
      try {
        const size_t done = queue.finish(*index, work(*index));
        if (reports && done < count) report(done);
      } catch (...) {
        queue.abort(*index, std::current_exception());
      }
    }
  };
  const auto own_share = [&] { drain(static_cast<bool>(report)); };
  if (const size_t workers = std::min<size_t>(std::max(threads, 1), count); workers > 1) {
    shared_pool()->share(workers - 1, [&] { drain(false); }, own_share);
  } else {
    own_share();
  }
  queue.rethrow();
  if (report) report(count);
}

}  // namespace

std::shared_ptr<const void> keep_threads() { return shared_pool(); }

void parallel_ordered(size_t count, int threads, const std::function<Commit(size_t)>& work,
                      const std::function<void(size_t)>& report) {
  constexpr size_t kWaitingPerThread = 3;
  run(count, threads, kWaitingPerThread * std::max(threads, 1), work, report);
}

void parallel_for(size_t count, int threads, const std::function<void(size_t)>& work) {
  const auto without_commit = [&](size_t index) {
    work(index);
    return Commit{};
  };
  run(count, threads, count, without_commit, {});
}

}  // namespace onnxq
