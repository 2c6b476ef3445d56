#include "sconce/trainer/data/loader/prefetcher.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <atomic>
#include <cstdint>
#include <functional>
#include <latch>
#include <stdexcept>
#include <thread>
#include <utility>

namespace sconce::internal {
namespace {

using ::testing::HasSubstr;
using ::testing::ThrowsMessage;

// Gives a request's epoch back, after telling `observe` of it.
class Echo : public Dataset {
 public:
  explicit Echo(std::function<void(std::int64_t)> observe)
      : observe_(std::move(observe)) {}

  std::int64_t size() const override { return 1; }

  TensorDict Gather(const BatchRequest& request) override {
    observe_(request.epoch);
    return {{"input", at::scalar_tensor(request.epoch, at::kLong)}};
  }

 private:
  std::function<void(std::int64_t)> observe_;
};

std::int64_t PopEpoch(Prefetcher& prefetcher) {
  return prefetcher.Pop().at("input").item<std::int64_t>();
}

TEST(PrefetcherTest, KeepsTheOrderWithAnyNumberOfWorkers) {
  Echo data([](std::int64_t epoch) {
    if (epoch % 3 == 0) std::this_thread::yield();
  });
  for (const int workers : {0, 1, 4}) {
    Prefetcher prefetcher(data, workers, 3);
    std::int64_t pushed = 0;
    for (std::int64_t popped = 0; popped < 100; ++popped) {
      while (!prefetcher.full()) prefetcher.Push({.epoch = pushed++});
      ASSERT_EQ(pushed, popped + 3);
      ASSERT_EQ(PopEpoch(prefetcher), popped);
    }
  }
}

TEST(PrefetcherTest, ThrowsAnErrorInItsTurnAndGoesOn) {
  Echo data([](std::int64_t epoch) {
    if (epoch == 1) throw std::runtime_error("cat.png: is damaged");
  });
  Prefetcher prefetcher(data, 2, 3);
  for (const int epoch : {0, 1, 2}) prefetcher.Push({.epoch = epoch});
  EXPECT_THROW(prefetcher.Push({}), c10::Error);
  EXPECT_EQ(PopEpoch(prefetcher), 0);
  EXPECT_THAT([&] { prefetcher.Pop(); },
              ThrowsMessage<std::runtime_error>(HasSubstr("cat.png")));
  EXPECT_EQ(PopEpoch(prefetcher), 2);
  EXPECT_THROW(prefetcher.Pop(), c10::Error);
}

TEST(PrefetcherTest, CallerHelpsAndEachGathersOnOneThread) {
  const int threads = at::get_num_threads();
  at::set_num_threads(3);
  // Neither batch ends until both have begun, and there is only one worker.
  std::latch both(2);
  Echo data([&](std::int64_t /*epoch*/) {
    EXPECT_EQ(at::get_num_threads(), 1);
    EXPECT_FALSE(c10::GradMode::is_enabled());
    both.arrive_and_wait();
  });
  Prefetcher prefetcher(data, 1, 2);
  for (const int epoch : {0, 1}) prefetcher.Push({.epoch = epoch});
  EXPECT_EQ(PopEpoch(prefetcher), 0);
  EXPECT_EQ(PopEpoch(prefetcher), 1);
  EXPECT_EQ(at::get_num_threads(), 3);
  at::set_num_threads(threads);
}

TEST(PrefetcherTest, ClearLeavesNoWorkRunning) {
  std::atomic<int> running = 0;
  Echo data([&](std::int64_t /*epoch*/) {
    ++running;
    std::this_thread::yield();
    --running;
  });
  Prefetcher prefetcher(data, 2, 8);
  for (int round = 0; round < 50; ++round) {
    while (!prefetcher.full()) prefetcher.Push({.epoch = round});
    ASSERT_EQ(PopEpoch(prefetcher), round);
    prefetcher.Clear();
    ASSERT_EQ(running, 0);
    ASSERT_TRUE(prefetcher.empty());
  }
}

}  // namespace
}  // namespace sconce::internal
