// These functions read and write the format of docs/checkpoint-format.md.
//
// The readers tell their failures apart by code:
//   DataLoss       damage; the message names the file and the cause
//   Unimplemented  a newer format version
//   NotFound       no such folder, or no such part
// Any other code, such as PermissionDenied, says nothing about the checkpoint.

#ifndef SCONCE_CHECKPOINT_CHECKPOINT_H_
#define SCONCE_CHECKPOINT_CHECKPOINT_H_

#include <cstdint>
#include <filesystem>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "sconce/base/file_system.h"
#include "sconce/checkpoint/checkpoint_info.h"      // IWYU pragma: export
#include "sconce/checkpoint/formats/tensor_file.h"  // IWYU pragma: export

namespace sconce {

// This part holds the weights.
inline constexpr char kModelPart[] = "model";

struct Checkpoint {
  std::int64_t step = 0;
  std::int64_t epoch = 0;
  // Retention ranks by this.
  std::optional<double> score;
  // A name has letters, digits, '_', '-' and, after its start, '.'.
  std::map<std::string, TensorFile> parts;
  // The weights of this step, the present one or an earlier one, are the run's
  // result so far. Retention keeps that step's checkpoint.
  std::optional<std::int64_t> result_step;
};

struct CheckpointReadOptions {
  // Only these parts are opened, or all if it is empty.
  std::vector<std::string> parts;
  // The prefix, device and type apply to each part that is read. A part that
  // lacks the prefix comes back without tensors.
  ReadOptions tensors;
  // A part for which it is true is verified, but comes back empty.
  std::function<bool(const std::string& part)> only_verify = nullptr;
};

namespace internal {

// The files that the ranks have written for one checkpoint. They lie in
// `folder`, on the checkpoint's file system, and saving moves them.
struct StagedShards {
  std::int64_t count = 0;
  std::filesystem::path folder;
  std::vector<CheckpointInfo::Part> files;
};

}  // namespace internal

// Writes `folder`, and makes the folders above it. Whenever this fails or the
// power does, `folder` reads as what it held before or as `checkpoint`. It
// replaces a checkpoint or an empty folder; anything else is AlreadyExists.
absl::Status WriteCheckpoint(FileSystem& files,
                             const std::filesystem::path& folder,
                             const Checkpoint& checkpoint,
                             const internal::StagedShards& shards = {});

// Verifies every byte of the parts that it reads, in the same pass. It joins
// the shards of each tensor.
absl::StatusOr<Checkpoint> ReadCheckpoint(
    FileSystem& files, const std::filesystem::path& folder,
    const CheckpointReadOptions& options = {});

// Reads and verifies the manifest alone.
absl::StatusOr<CheckpointInfo> ReadCheckpointInfo(
    FileSystem& files, const std::filesystem::path& folder);

// Checks every file's size and checksum, in a few megabytes of memory.
absl::Status VerifyCheckpoint(FileSystem& files,
                              const std::filesystem::path& folder);

}  // namespace sconce

#endif  // SCONCE_CHECKPOINT_CHECKPOINT_H_
