#ifndef SCONCE_TRAINER_PLUGIN_H_
#define SCONCE_TRAINER_PLUGIN_H_

#include <string>

#include "sconce/base/file_system.h"

namespace sconce {

// A replacement for a part of the trainer. Derive from one of the kinds below,
// and register it with SCONCE_REGISTER(sconce::Plugin, ...), for a config that
// extends PluginConfig. A run may construct it more than once.
class Plugin {
 public:
  virtual ~Plugin() = default;
};

// Keeps checkpoints somewhere else, or in another form.
class CheckpointStorage : public Plugin {
 public:
  // Gets every operation on a run's checkpoints/ and below, and on the path in
  // resume_from_checkpoint. It is not asked to make the folders above those.
  virtual FileSystem& files() = 0;
};

// Where a process stands in a job.
struct RankPlace {
  // Among all processes, and among this machine's.
  int rank = 0;
  int size = 1;
  int local_rank = 0;
  int local_size = 1;
  // Where they meet: a new file that all can reach, or else an address of rank
  // 0's machine.
  std::string store_file;
  std::string host;
  int port = 0;
  // Whether the launcher has a c10d TCPStore there. If not, rank 0 starts one.
  bool launcher_hosts_store = false;
};

// Tells processes that something other than torchrun or SLURM has started where
// they stand.
class ClusterEnvironment : public Plugin {
 public:
  // It may throw.
  virtual RankPlace Locate() = 0;
};

}  // namespace sconce

#endif  // SCONCE_TRAINER_PLUGIN_H_
