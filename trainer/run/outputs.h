#ifndef SCONCE_TRAINER_RUN_OUTPUTS_H_
#define SCONCE_TRAINER_RUN_OUTPUTS_H_

#include <filesystem>
#include <memory>
#include <string_view>

#include "sconce/base/files.h"
#include "sconce/base/status.h"
#include "sconce/trainer/logging/console.h"
#include "sconce/trainer/run/folder.h"
#include "sconce/trainer/run/storage.h"

namespace sconce::internal {

// Holds all that a process writes for its run.
struct RunOutputs {
  RunFiles files;
  Console console;
  // It is rank 0's on every rank, and empty under fast_dev_run.
  std::filesystem::path dir;
  // It is null unless this process writes to `dir`.
  std::unique_ptr<RunFolder> folder;

  bool writes() const { return folder != nullptr; }

  // Does nothing unless this process writes. Errors are thrown.
  void WriteFile(const char* name, std::string_view text) {
    if (writes()) OrThrow(WriteFileAtomically(files, dir / name, text));
  }
};

}  // namespace sconce::internal

#endif  // SCONCE_TRAINER_RUN_OUTPUTS_H_
