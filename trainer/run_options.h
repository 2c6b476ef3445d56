#ifndef SCONCE_TRAINER_RUN_OPTIONS_H_
#define SCONCE_TRAINER_RUN_OPTIONS_H_

#include <filesystem>
#include <iostream>
#include <memory>
#include <ostream>
#include <vector>

#include "sconce/base/file_system.h"
#include "sconce/checkpoint/state.h"
#include "sconce/trainer/callback.h"
#include "sconce/trainer/interrupts.h"

namespace sconce {

// What the pointers point to must outlive the trainer.
struct RunOptions {
  // The run to start or to resume. Empty makes a new numbered folder under
  // trainer.default_root_dir.
  std::filesystem::path run_dir;
  // Called in this order, after the config's. Those with state must keep their
  // order on a resume.
  std::vector<std::shared_ptr<Callback>> callbacks;
  // State of your own, saved in each checkpoint and restored by `Create`.
  StateRegistry state;
  // Such as `&HandleSignals()`. With null, signals keep their usual effect.
  Interrupts* interrupts = nullptr;
  // Gets the progress and the summary. Null is silent.
  std::ostream* out = &std::cout;
  // Writes the checkpoints, metrics and weights. It may watch or fail the local
  // disk's operations, but its paths must be local ones.
  FileSystem* files = &LocalFileSystem();
};

}  // namespace sconce

#endif  // SCONCE_TRAINER_RUN_OPTIONS_H_
