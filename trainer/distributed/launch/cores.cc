#include "sconce/trainer/distributed/launch/cores.h"

#include <algorithm>
#include <cstddef>
#include <fstream>
#include <tuple>
#include <vector>

#include "absl/strings/str_cat.h"

namespace sconce::internal {
namespace {

// 0 if the kernel does not say.
int Topology(int processor, const char* name) {
  int number = 0;
  std::ifstream(absl::StrCat("/sys/devices/system/cpu/cpu", processor,
                             "/topology/", name)) >>
      number;
  return number;
}

}  // namespace

std::vector<cpu_set_t> ShareOutProcessors(int count) {
  cpu_set_t allowed;
  if (sched_getaffinity(0, sizeof(allowed), &allowed) != 0 ||
      CPU_COUNT(&allowed) < count)
    return {};
  std::vector<std::tuple<int, int, int>> processors;
  for (int i = 0; i < CPU_SETSIZE; ++i) {
    if (CPU_ISSET(i, &allowed))
      processors.emplace_back(Topology(i, "physical_package_id"),
                              Topology(i, "core_id"), i);
  }
  std::ranges::sort(processors);
  std::vector<cpu_set_t> shares(count);
  for (std::size_t i = 0; i < processors.size(); ++i)
    CPU_SET(std::get<2>(processors[i]), &shares[i * count / processors.size()]);
  return shares;
}

}  // namespace sconce::internal
