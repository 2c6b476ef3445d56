#ifndef SCONCE_TRAINER_DISTRIBUTED_LAUNCH_CORES_H_
#define SCONCE_TRAINER_DISTRIBUTED_LAUNCH_CORES_H_

#include <sched.h>

#include <vector>

namespace sconce::internal {

// Splits the processors that this thread may use into `count` even shares, each
// of neighbouring cores with all their hardware threads. Empty if there are
// fewer processors than that.
std::vector<cpu_set_t> ShareOutProcessors(int count);

}  // namespace sconce::internal

#endif  // SCONCE_TRAINER_DISTRIBUTED_LAUNCH_CORES_H_
