#ifndef SCONCE_TRAINER_PLUGIN_H_
#define SCONCE_TRAINER_PLUGIN_H_

#include "sconce/base/file_system.h"

namespace sconce {

// A replacement for a part of the trainer. Derive from one of the kinds below,
// and register it with SCONCE_REGISTER(sconce::Plugin, ...), for a config that
// extends PluginConfig.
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

}  // namespace sconce

#endif  // SCONCE_TRAINER_PLUGIN_H_
