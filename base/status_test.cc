#include "sconce/base/status.h"

#include "sconce/base/testing/helpers.h"
#include "torch/torch.h"

namespace sconce {
namespace {

using ::testing::AllOf;
using ::testing::HasSubstr;
using ::testing::Not;

TEST(StatusTest, ATensorErrorHasNoStackTrace) {
  EXPECT_THAT(
      CatchAsStatus([] { torch::ones({2, 3}).mm(torch::ones({2, 3})); }),
      FailsWith(AllOf(HasSubstr("2x3"), Not(HasSubstr("frame #")))));
}

TEST(StatusTest, AThrownStatusComesBackUnchanged) {
  const absl::Status error = absl::NotFoundError("gone");
  EXPECT_EQ(CatchAsStatus([&] { OrThrow(error); }), error);
}

TEST(StatusTest, ValuesPassThrough) {
  EXPECT_EQ(OrThrow(CatchAsStatus([] { return absl::StatusOr<int>(3); })), 3);
}

TEST(StatusTest, ContextKeepsTheCode) {
  EXPECT_EQ(WithContext(absl::NotFoundError("gone"), "a.txt"),
            absl::NotFoundError("a.txt: gone"));
  EXPECT_OK(WithContext(absl::OkStatus(), "a.txt"));
}

}  // namespace
}  // namespace sconce
