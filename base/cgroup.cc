#include "sconce/base/cgroup.h"

#include <sched.h>

#include <algorithm>
#include <cstdint>
#include <filesystem>
#include <fstream>
#include <limits>
#include <optional>
#include <string>
#include <string_view>
#include <thread>
#include <vector>

#include "absl/strings/escaping.h"
#include "absl/strings/str_split.h"

namespace sconce::internal {
namespace {

using Path = std::filesystem::path;
using Words = std::vector<std::string>;

bool Lists(std::string_view list, std::string_view name) {
  const Words names = absl::StrSplit(list, ',');
  return std::ranges::find(names, name) != names.end();
}

Path Unescaped(std::string_view text) {
  std::string path;
  return absl::CUnescape(text, &path) ? path : "";
}

// Adds the folder of `group` and those of its ancestors, as far as they are
// mounted. An empty `controller` stands for v2.
void AddFolders(const Path& root, std::string_view controller,
                const Path& group, std::vector<Path>& folders) {
  std::ifstream mounts(root / "proc/self/mountinfo");
  for (std::string line; std::getline(mounts, line);) {
    // ID PARENT DEVICE TOP MOUNT_POINT ... - TYPE SOURCE OPTIONS
    const Words words = absl::StrSplit(line, ' ');
    if (words.size() < 10) continue;
    const std::string& type = words[words.size() - 3];
    if (controller.empty()
            ? type != "cgroup2"
            : type != "cgroup" || !Lists(words.back(), controller))
      continue;
    const Path below = group.lexically_relative(Unescaped(words[3]));
    if (below.empty() || *below.begin() == "..") continue;
    folders.push_back(root / Unescaped(words[4]).relative_path());
    for (const Path& name : below) folders.push_back(folders.back() / name);
  }
}

// The folders whose limits on `controller` hold for this process.
std::vector<Path> Folders(const Path& root, std::string_view controller) {
  std::vector<Path> folders;
  std::ifstream groups(root / "proc/self/cgroup");
  for (std::string line; std::getline(groups, line);) {
    // ID:CONTROLLERS:PATH
    const Words words = absl::StrSplit(line, absl::MaxSplits(':', 2));
    if (words.size() < 3) continue;
    if (words[1].empty()) AddFolders(root, "", words[2], folders);
    if (Lists(words[1], controller))
      AddFolders(root, controller, words[2], folders);
  }
  return folders;
}

// The number after `label` in a file or, with no label, at its start.
std::optional<std::int64_t> NumberIn(const Path& path,
                                     std::string_view label = "") {
  std::ifstream file(path);
  for (std::string word; word != label && file >> word;) {
  }
  std::int64_t number = 0;
  if (file >> number) return number;
  return std::nullopt;
}

}  // namespace

std::int64_t CgroupFreeMemory(const Path& root) {
  std::int64_t free = std::numeric_limits<std::int64_t>::max();
  for (const Path& folder : Folders(root, "memory")) {
    const Path stat = folder / "memory.stat";
    const auto obey = [&](std::optional<std::int64_t> limit, const char* usage,
                          const char* cached) {
      if (!limit.has_value()) return;
      const std::int64_t used = NumberIn(folder / usage).value_or(0) -
                                NumberIn(stat, cached).value_or(0);
      free = std::min(free, *limit - std::clamp<std::int64_t>(used, 0, *limit));
    };
    for (const char* const name : {"memory.max", "memory.high"})
      obey(NumberIn(folder / name), "memory.current", "inactive_file");
    // The second covers ancestors that a container does not show.
    for (const auto limit : {NumberIn(folder / "memory.limit_in_bytes"),
                             NumberIn(stat, "hierarchical_memory_limit")})
      obey(limit, "memory.usage_in_bytes", "total_inactive_file");
  }
  return free;
}

int CgroupProcessors(const Path& root) {
  std::int64_t processors = std::numeric_limits<int>::max();
  for (const Path& folder : Folders(root, "cpu")) {
    std::int64_t quota = NumberIn(folder / "cpu.cfs_quota_us").value_or(0);
    std::int64_t period = NumberIn(folder / "cpu.cfs_period_us").value_or(0);
    std::ifstream(folder / "cpu.max") >> quota >> period;
    if (quota > 0 && period > 0)
      processors = std::min(processors, (quota - 1) / period + 1);
  }
  return static_cast<int>(processors);
}

int UsableProcessors() {
  static const int kQuota = CgroupProcessors();
  cpu_set_t allowed;
  const int count = sched_getaffinity(0, sizeof(allowed), &allowed) == 0
                        ? CPU_COUNT(&allowed)
                        : static_cast<int>(std::thread::hardware_concurrency());
  return std::clamp(count, 1, kQuota);
}

}  // namespace sconce::internal
