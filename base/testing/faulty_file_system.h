#ifndef SCONCE_BASE_TESTING_FAULTY_FILE_SYSTEM_H_
#define SCONCE_BASE_TESTING_FAULTY_FILE_SYSTEM_H_

#include <cerrno>
#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "sconce/base/file_system.h"

namespace sconce {

// What a power cut leaves, besides all that was synced.
enum class Survives : std::uint8_t {
  kNothingElse,
  // Removals, though not the renames that came before them.
  kRemovals,
  // Creations, renames and removals, but no contents.
  kFolderChanges,
  // As when only the process is killed.
  kEverything,
};

inline constexpr Survives kEveryPowerCut[] = {
    Survives::kNothingElse, Survives::kRemovals, Survives::kFolderChanges,
    Survives::kEverything};

// The real file system, with faults on demand. Every call on it or on one of
// its open files is an operation, and `n` = 1 is the next one. To try each:
//
//   for (int n = 1;; ++n) {
//     FaultyFileSystem files;
//     files.CutPowerAt(n, survives);
//     Run(files);
//     if (!files.triggered()) break;
//     ... look at the disk through LocalFileSystem() ...
//   }
//
// An append that a fault hits writes half of its bytes, and the removal of a
// folder removes one entry. Files that others write count as synced. The files
// that it changes are also held in memory, so keep them small.
class FaultyFileSystem final : public FileSystem {
 public:
  FaultyFileSystem();
  ~FaultyFileSystem() override;

  // Each of these replaces the fault set before. `error` is an errno.
  void FailOnceAt(std::int64_t n, int error = EIO);
  void FailFrom(std::int64_t n, int error = EIO);
  // From the nth operation on, those that need space fail with ENOSPC.
  void FillDiskAt(std::int64_t n);
  // The nth operation and all later ones fail, and what does not survive is
  // undone on the real disk.
  void CutPowerAt(std::int64_t n, Survives survives = Survives::kNothingElse);
  void CutPowerNow(Survives survives = Survives::kNothingElse);
  // Lets operations succeed again.
  void Heal();

  // Whether the fault last set has hit.
  bool triggered() const;
  std::int64_t operations() const;

  // Makes appends wait for `Release`: all, or those to paths containing `part`.
  void Hold(std::string part = "");
  // Returns once an append is waiting.
  void WaitUntilHeld();
  void Release();

  absl::StatusOr<FileKind> KindOf(const Path& path) override;
  absl::StatusOr<std::vector<std::string>> List(const Path& folder) override;
  absl::StatusOr<std::unique_ptr<ReadableFile>> OpenForReading(
      const Path& path) override;
  absl::StatusOr<std::unique_ptr<WritableFile>> Create(
      const Path& path) override;
  absl::StatusOr<std::unique_ptr<WritableFile>> OpenForAppending(
      const Path& path) override;
  absl::Status MakeFolder(const Path& path) override;
  absl::Status Rename(const Path& from, const Path& to) override;
  absl::Status Remove(const Path& path) override;
  absl::Status SyncFolder(const Path& folder) override;

 private:
  struct State;
  class Reader;
  class Writer;

  absl::StatusOr<std::unique_ptr<WritableFile>> OpenForWriting(const Path& path,
                                                               bool append);

  std::shared_ptr<State> state_;
};

}  // namespace sconce

#endif  // SCONCE_BASE_TESTING_FAULTY_FILE_SYSTEM_H_
