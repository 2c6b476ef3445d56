#ifndef SCONCE_BASE_FILE_SYSTEM_H_
#define SCONCE_BASE_FILE_SYSTEM_H_

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"

namespace sconce {

// An open file to read. Safe to use from several threads.
class ReadableFile {
 public:
  virtual ~ReadableFile() = default;
  virtual std::uint64_t size() const = 0;
  // Fills all of `out`, or fails.
  virtual absl::Status ReadAt(std::uint64_t offset,
                              std::span<char> out) const = 0;
};

// An open file to write, with no buffer of its own. One thread may call `Sync`
// while another appends.
class WritableFile {
 public:
  // Closes the file, dropping any error.
  virtual ~WritableFile() = default;
  virtual absl::Status Append(std::string_view bytes) = 0;
  // Makes what was appended survive a power cut.
  virtual absl::Status Sync() = 0;
  virtual absl::Status Close() = 0;
};

enum class FileKind : std::uint8_t { kMissing, kFile, kFolder };

// The file operations on which saved work depends, so that tests can make each
// of them fail. Safe to use from several threads. Every error names its path; a
// missing file is NotFound.
class FileSystem {
 public:
  using Path = std::filesystem::path;

  virtual ~FileSystem() = default;

  virtual absl::StatusOr<FileKind> KindOf(const Path& path) = 0;
  // The names in a folder, sorted.
  virtual absl::StatusOr<std::vector<std::string>> List(const Path& folder) = 0;
  // Refuses anything but a regular file.
  virtual absl::StatusOr<std::unique_ptr<ReadableFile>> OpenForReading(
      const Path& path) = 0;
  // Creates the file, or empties an existing one.
  virtual absl::StatusOr<std::unique_ptr<WritableFile>> Create(
      const Path& path) = 0;
  // Creates the file, or goes on at the end of an existing one.
  virtual absl::StatusOr<std::unique_ptr<WritableFile>> OpenForAppending(
      const Path& path) = 0;
  // Makes one folder. AlreadyExists if the name is taken.
  virtual absl::Status MakeFolder(const Path& path) = 0;
  // Atomic. Replaces a file, but no folder that has entries.
  virtual absl::Status Rename(const Path& from, const Path& to) = 0;
  // Removes a file, or a folder with all in it. A missing one is no error.
  virtual absl::Status Remove(const Path& path) = 0;
  // Makes the creations, renames and removals in a folder survive a power cut.
  virtual absl::Status SyncFolder(const Path& folder) = 0;
};

// The machine's own file system.
FileSystem& LocalFileSystem();

}  // namespace sconce

#endif  // SCONCE_BASE_FILE_SYSTEM_H_
