// Turns a published config.json into the config of a built-in family. Errors
// are thrown.

#ifndef SCONCE_MODULES_PRETRAINED_FAMILIES_H_
#define SCONCE_MODULES_PRETRAINED_FAMILIES_H_

#include <filesystem>

#include "sconce/modules/pretrained/pretrained.pb.h"

namespace sconce::internal {

// Sets the `model`, without a head, and what is `unsupported`.
void ResolveFamily(const std::filesystem::path& folder,
                   PretrainedConfig::Resolved& resolved);

}  // namespace sconce::internal

#endif  // SCONCE_MODULES_PRETRAINED_FAMILIES_H_
