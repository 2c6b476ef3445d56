#ifndef SCONCE_MODULES_EXPORTED_SAMPLE_ENTRY_H_
#define SCONCE_MODULES_EXPORTED_SAMPLE_ENTRY_H_

#include <filesystem>

#include "sconce/registry/zoo.h"

namespace sconce::internal::exported {

// "net.eval.pt2" holds the evaluation graph of "net.pt2".
inline constexpr char kEvalExtension[] = ".eval.pt2";

// Returns an entry that runs an archive on the example that it was exported
// with, and reads it only when it is called. With `freeze_unreached`,
// parameters that the loss may not reach do not train.
ZooEntry SampleEntry(const std::filesystem::path& path,
                     bool freeze_unreached = true);

}  // namespace sconce::internal::exported

#endif  // SCONCE_MODULES_EXPORTED_SAMPLE_ENTRY_H_
