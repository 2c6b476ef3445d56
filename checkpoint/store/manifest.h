// These functions read and write the manifest of docs/checkpoint-format.md.

#ifndef SCONCE_CHECKPOINT_STORE_MANIFEST_H_
#define SCONCE_CHECKPOINT_STORE_MANIFEST_H_

#include <cstddef>
#include <string>
#include <string_view>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "sconce/checkpoint/checkpoint_info.h"

namespace sconce {

inline constexpr std::string_view kManifestName = "manifest.json";
inline constexpr std::string_view kPartSuffix = ".safetensors";
inline constexpr std::size_t kMaxManifestBytes = std::size_t{1} << 20;

// Returns InvalidArgument for what a manifest cannot hold.
absl::Status CheckManifest(const CheckpointInfo& info);

// `info` must pass `CheckManifest`.
std::string PrintManifest(const CheckpointInfo& info);

// Returns DataLoss for damage, and Unimplemented for a newer format version.
absl::StatusOr<CheckpointInfo> ParseManifest(std::string_view text);

// Returns whether `text` is a manifest or its remains, not some other JSON.
bool ResemblesManifest(std::string_view text);

// Completes `body`, a JSON object up to the comma after a member, with a last
// member that gives the body's size and checksum.
std::string SealManifest(std::string_view body);

}  // namespace sconce

#endif  // SCONCE_CHECKPOINT_STORE_MANIFEST_H_
