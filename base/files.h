// Whole-file operations on top of a FileSystem.

#ifndef SCONCE_BASE_FILES_H_
#define SCONCE_BASE_FILES_H_

#include <cstdint>
#include <filesystem>
#include <string>
#include <string_view>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "sconce/base/file_system.h"

namespace sconce {

// Refuses a file of more than `max_bytes` without reading it.
absl::StatusOr<std::string> ReadFile(FileSystem& files,
                                     const std::filesystem::path& path,
                                     std::uint64_t max_bytes);

// Replaces `path` with what `write` appends. After a failure, kill or power cut
// the path holds either the old content or all of the new. Writes a hidden
// file beside it first.
absl::Status WriteFileAtomically(
    FileSystem& files, const std::filesystem::path& path,
    absl::FunctionRef<absl::Status(WritableFile&)> write);
absl::Status WriteFileAtomically(FileSystem& files,
                                 const std::filesystem::path& path,
                                 std::string_view bytes);

// Makes `folder` and those above it, so that they survive a power cut.
absl::Status MakeFolders(FileSystem& files,
                         const std::filesystem::path& folder);

}  // namespace sconce

#endif  // SCONCE_BASE_FILES_H_
