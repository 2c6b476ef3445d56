// What a container or a job scheduler lets this process use.

#ifndef SCONCE_BASE_CGROUP_H_
#define SCONCE_BASE_CGROUP_H_

#include <cstdint>
#include <filesystem>

namespace sconce::internal {

// These two give the tightest limit of this process's cgroup, v1 or v2, and its
// ancestors, or their type's maximum if there is none. `root` holds proc/ and
// the mounts.

// The bytes that are left. Cached files that would give way count as free.
std::int64_t CgroupFreeMemory(const std::filesystem::path& root = "/");

// The quota of processor time, rounded up to whole processors.
int CgroupProcessors(const std::filesystem::path& root = "/");

// The processors that this thread may run on, up to the quota at the first
// call. It is at least 1.
int UsableProcessors();

}  // namespace sconce::internal

#endif  // SCONCE_BASE_CGROUP_H_
