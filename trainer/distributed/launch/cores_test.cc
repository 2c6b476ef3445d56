#include "sconce/trainer/distributed/launch/cores.h"

#include <gtest/gtest.h>

#include <vector>

namespace sconce::internal {
namespace {

TEST(CoresTest, SharesAreEvenAndCoverWhatIsAllowedOnce) {
  cpu_set_t allowed;
  ASSERT_EQ(sched_getaffinity(0, sizeof(allowed), &allowed), 0);
  const int processors = CPU_COUNT(&allowed);
  for (int count = 1; count <= processors; ++count) {
    std::vector<cpu_set_t> shares = ShareOutProcessors(count);
    ASSERT_EQ(shares.size(), count);
    cpu_set_t covered = {};
    for (cpu_set_t& share : shares) {
      EXPECT_GE(CPU_COUNT(&share), processors / count);
      EXPECT_LE(CPU_COUNT(&share), processors / count + 1);
      CPU_XOR(&covered, &covered, &share);
    }
    EXPECT_TRUE(CPU_EQUAL(&covered, &allowed));
  }
  EXPECT_TRUE(ShareOutProcessors(processors + 1).empty());
}

}  // namespace
}  // namespace sconce::internal
