#include "sconce/base/cgroup.h"

#include <sched.h>

#include <cstdint>
#include <filesystem>
#include <limits>
#include <string_view>
#include <thread>

#include "sconce/base/testing/helpers.h"

namespace sconce::internal {
namespace {

class CgroupTest : public testing::Test {
 protected:
  void Write(const std::filesystem::path& path, std::string_view text) {
    WriteTestFile(root_ / path, text);
  }

  void MountV2(std::string_view groups) {
    Write("proc/self/mountinfo",
          "1 0 8:1 / / rw - ext4 /dev/root rw\n"
          "2 1 0:2 / /v2 rw shared:4 - cgroup2 cgroup2 rw,nsdelegate");
    Write("proc/self/cgroup", groups);
  }

  void ExpectNoLimits() {
    EXPECT_EQ(CgroupFreeMemory(root_),
              std::numeric_limits<std::int64_t>::max());
    EXPECT_EQ(CgroupProcessors(root_), std::numeric_limits<int>::max());
  }

  const std::filesystem::path root_ = NewTestFolder();
};

TEST_F(CgroupTest, NothingLimitsWithoutCgroupsOrNumbers) {
  ExpectNoLimits();
  MountV2("nonsense\n0::/job");
  Write("v2/job/memory.max", "max");
  Write("v2/job/cpu.max", "max 100000");
  ExpectNoLimits();
}

TEST_F(CgroupTest, V2ObeysTheTightestOfOwnGroupAndAncestors) {
  MountV2("0::/job:1/step/task");
  Write("v2/other/memory.max", "1");
  Write("v2/other/cpu.max", "1000 100000");
  Write("v2/job:1/cpu.max", "250000 100000");
  Write("v2/job:1/memory.max", "1000");
  Write("v2/job:1/memory.current", "700");
  Write("v2/job:1/memory.stat", "active_file 5\ninactive_file 100");
  Write("v2/job:1/step/task/cpu.max", "800000 100000");
  Write("v2/job:1/step/task/memory.max", "600");
  Write("v2/job:1/step/task/memory.current", "50");
  EXPECT_EQ(CgroupFreeMemory(root_), 400);
  EXPECT_EQ(CgroupProcessors(root_), 3);

  Write("v2/job:1/step/task/cpu.max", "10000 100000");
  Write("v2/job:1/step/task/memory.high", "40");
  EXPECT_EQ(CgroupFreeMemory(root_), 0);
  EXPECT_EQ(CgroupProcessors(root_), 1);
}

TEST_F(CgroupTest, V1HasAGroupForEachController) {
  Write("proc/self/mountinfo",
        "2 1 0:2 / /set rw - cgroup cgroup rw,cpuset\n"
        "3 1 0:3 / /cpu rw - cgroup cgroup rw,cpu,cpuacct\n"
        "4 1 0:4 / /memory rw - cgroup cgroup rw,memory");
  Write("proc/self/cgroup",
        "3:cpuset:/other\n2:cpu,cpuacct:/pod/box\n1:memory:/job/step\n0::/");
  Write("cpu/other/cpu.cfs_quota_us", "1000");
  Write("cpu/other/cpu.cfs_period_us", "50000");
  Write("cpu/pod/cpu.cfs_quota_us", "200000");
  Write("cpu/pod/cpu.cfs_period_us", "50000");
  Write("cpu/pod/box/cpu.cfs_quota_us", "-1");
  Write("cpu/pod/box/cpu.cfs_period_us", "50000");
  Write("memory/job/memory.limit_in_bytes", "1000");
  Write("memory/job/memory.usage_in_bytes", "700");
  Write("memory/job/memory.stat", "inactive_file 1\ntotal_inactive_file 200");
  Write("memory/job/step/memory.limit_in_bytes", "9223372036854771712");
  EXPECT_EQ(CgroupFreeMemory(root_), 500);
  EXPECT_EQ(CgroupProcessors(root_), 4);
}

TEST_F(CgroupTest, AContainerMountsOnlyItsOwnPart) {
  Write("proc/self/mountinfo",
        R"(4 1 0:4 /a\134x2db /my\040memory rw - cgroup cgroup rw,memory)");
  Write("proc/self/cgroup", R"(1:memory:/a\x2db)");
  Write("my memory/memory.stat", "hierarchical_memory_limit 300");
  EXPECT_EQ(CgroupFreeMemory(root_), 300);
  Write("proc/self/cgroup", "1:memory:/elsewhere");
  ExpectNoLimits();
}

TEST(UsableProcessorsTest, FollowsTheAffinity) {
  const std::jthread pinned([] {
    cpu_set_t one = {};
    CPU_SET(sched_getcpu(), &one);
    ASSERT_EQ(sched_setaffinity(0, sizeof(one), &one), 0);
    EXPECT_EQ(UsableProcessors(), 1);
  });
}

}  // namespace
}  // namespace sconce::internal
