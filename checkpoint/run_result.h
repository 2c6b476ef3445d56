// These functions tell every command which weights a run's folder stands for.
// They only read, so the run may be live.

#ifndef SCONCE_CHECKPOINT_RUN_RESULT_H_
#define SCONCE_CHECKPOINT_RUN_RESULT_H_

#include <cstdint>
#include <filesystem>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "sconce/base/file_system.h"

namespace sconce {

enum class RunWeights : std::uint8_t {
  // `fit` tested these or, in an unfinished run, would test them so far.
  kResult,
  // These are from the last step that was saved.
  kLast,
};

// Returns whether `path` is a run's folder, of any format version.
bool LooksLikeRun(FileSystem& files, const std::filesystem::path& path);

// Calls `read` with the checkpoint that holds the weights or, if none does,
// with the run's model.safetensors. If a live run deletes that checkpoint
// meanwhile, it calls `read` again with the one that has taken its place.
absl::Status ReadRunWeights(
    FileSystem& files, const std::filesystem::path& run_dir, RunWeights which,
    absl::FunctionRef<absl::Status(const std::filesystem::path&)> read);

// Fails with DataLoss unless the run's model.safetensors has the checksum that
// its summary, or else the checkpoint of the same step, gives. Returns false if
// neither gives one.
absl::StatusOr<bool> VerifyRunWeights(FileSystem& files,
                                      const std::filesystem::path& run_dir);

// Returns a file's CRC-32C, which a summary holds as "weights_crc32c".
absl::StatusOr<std::uint32_t> ChecksumOfFile(FileSystem& files,
                                             const std::filesystem::path& path);

}  // namespace sconce

#endif  // SCONCE_CHECKPOINT_RUN_RESULT_H_
