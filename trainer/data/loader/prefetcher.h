#ifndef SCONCE_TRAINER_DATA_LOADER_PREFETCHER_H_
#define SCONCE_TRAINER_DATA_LOADER_PREFETCHER_H_

#include <condition_variable>
#include <cstddef>
#include <deque>
#include <exception>
#include <mutex>
#include <thread>
#include <vector>

#include "sconce/trainer/data/dataset.h"

namespace sconce::internal {

// Gathers batches on other threads, and hands them over in the order asked for.
// Each is gathered on a single thread, without gradients or autocast, so it
// does not matter by whom. One thread at a time may call the methods.
class Prefetcher {
 public:
  // `dataset` must outlive this. Without workers, Pop does all the work.
  Prefetcher(Dataset& dataset, int workers, int depth);
  // Waits for the batches that have been started.
  ~Prefetcher();

  // Whether `depth` batches have been pushed and not popped.
  bool full() const { return jobs_.size() >= depth_; }
  bool empty() const { return jobs_.empty(); }

  // Throws if full.
  void Push(BatchRequest request);

  // Returns the oldest batch, or throws what gathering it threw. Rather than
  // wait for it, the caller gathers too. Throws if empty.
  TensorDict Pop();

  // Forgets all requests. Afterwards no worker is using the data set.
  void Clear();

 private:
  struct Job {
    BatchRequest request;
    bool done = false;
    TensorDict batch;
    std::exception_ptr error;
  };

  void Work();
  void Stop();
  // Unlocks while it gathers.
  void RunNextJob(std::unique_lock<std::mutex>& lock);

  Dataset& dataset_;
  std::size_t depth_;
  std::mutex mutex_;
  std::condition_variable pushed_;
  std::condition_variable finished_;
  // Only the caller's thread adds and removes jobs. The first `started_` have
  // been taken.
  std::deque<Job> jobs_;
  std::size_t started_ = 0;
  std::size_t workers_ready_ = 0;
  bool stopping_ = false;
  std::vector<std::thread> workers_;
};

}  // namespace sconce::internal

#endif  // SCONCE_TRAINER_DATA_LOADER_PREFETCHER_H_
