// These functions checksum a checkpoint's safetensors files as the bytes pass.

#ifndef SCONCE_CHECKPOINT_STORE_PART_FILE_H_
#define SCONCE_CHECKPOINT_STORE_PART_FILE_H_

#include <filesystem>
#include <map>
#include <memory>
#include <span>
#include <string>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "sconce/base/file_system.h"
#include "sconce/checkpoint/checkpoint_info.h"
#include "sconce/checkpoint/formats/tensor_file.h"

namespace sconce {

// Writes and syncs FOLDER/NAME.safetensors.
absl::StatusOr<CheckpointInfo::Part> WritePart(
    FileSystem& files, const std::filesystem::path& folder,
    const std::string& name, const TensorFile& content);

// Opens a file that the checkpoint must have. Its absence is DataLoss, unless
// the whole folder has gone.
absl::StatusOr<std::unique_ptr<ReadableFile>> OpenCheckpointFile(
    FileSystem& files, const std::filesystem::path& path);

// Opens a part's file, and checks its size.
absl::StatusOr<std::unique_ptr<ReadableFile>> OpenPart(
    FileSystem& files, const std::filesystem::path& folder,
    const CheckpointInfo::Part& part);

// Both check sizes and checksums. Threads read one part each.
absl::StatusOr<std::map<std::string, TensorFile>> ReadParts(
    FileSystem& files, const std::filesystem::path& folder,
    std::span<const CheckpointInfo::Part> parts, const ReadOptions& options);
// Puts whole tensors in the place of the placeholders in `content`, from the
// part's `shards` in the order of their ranks. It reads one tensor at a time.
absl::Status JoinShards(FileSystem& files, const std::filesystem::path& folder,
                        std::span<const CheckpointInfo::Part> shards,
                        const ReadOptions& options, TensorFile& content);

absl::Status VerifyPart(FileSystem& files, const std::filesystem::path& folder,
                        const CheckpointInfo::Part& part);

}  // namespace sconce

#endif  // SCONCE_CHECKPOINT_STORE_PART_FILE_H_
