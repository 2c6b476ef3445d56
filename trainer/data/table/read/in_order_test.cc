#include "sconce/trainer/data/table/read/in_order.h"

#include <numeric>
#include <stdexcept>
#include <thread>
#include <vector>

#include "sconce/base/testing/helpers.h"

namespace sconce::internal {
namespace {

TEST(InOrderTest, FinishesJobsInOrderUpToTheFirstFailure) {
  int given = 0;
  std::vector<int> finished;
  const absl::Status status = RunInOrder([&]() -> absl::StatusOr<ParallelPart> {
    if (given == 501) return absl::UnknownError("later");
    return ParallelPart([&finished, number = given++]() -> SerialPart {
      if (number % 3 == 0) std::this_thread::yield();
      return [&finished, number] {
        if (number == 500) return absl::UnknownError("first");
        finished.push_back(number);
        return absl::OkStatus();
      };
    });
  });
  EXPECT_THAT(status, FailsWith("first"));
  std::vector<int> expected(500);
  std::iota(expected.begin(), expected.end(), 0);
  EXPECT_EQ(finished, expected);
}

TEST(InOrderTest, ThrowsWhatAJobThrows) {
  int given = 0;
  const auto next = [&]() -> absl::StatusOr<ParallelPart> {
    return ParallelPart([number = given++]() -> SerialPart {
      if (number >= 50) throw std::length_error("");
      return absl::OkStatus;
    });
  };
  EXPECT_THROW(RunInOrder(next).IgnoreError(), std::length_error);
}

}  // namespace
}  // namespace sconce::internal
