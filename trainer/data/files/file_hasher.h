// Hashes data files that may be too large to wait for.

#ifndef SCONCE_TRAINER_DATA_FILES_FILE_HASHER_H_
#define SCONCE_TRAINER_DATA_FILES_FILE_HASHER_H_

#include <condition_variable>
#include <cstdint>
#include <mutex>
#include <string>
#include <thread>
#include <vector>

namespace sconce::internal {

// How far a list of files has been hashed.
struct HashedFiles {
  // A hash of their sizes, times and inodes. While it stays the same, they need
  // not be read again.
  std::uint64_t stamp = 0;
  // The hash of their first `bytes`, of `total_bytes`.
  std::uint64_t digest = 0;
  std::uint64_t bytes = 0;
  std::uint64_t total_bytes = 0;
};

// Hashes small files at once, and none of large ones. A file that cannot be
// read counts as empty, since its reader says what is wrong.
HashedFiles StartHashing(const std::vector<std::string>& paths);

// Whether the files hold what `former` was made from, as far as that got. If
// so, `now`, which StartHashing gave, is brought as far.
bool CatchUp(const std::vector<std::string>& paths, const HashedFiles& former,
             HashedFiles& now);

// Goes on hashing on a thread of its own, until it is done or destroyed.
class BackgroundHasher {
 public:
  BackgroundHasher(std::vector<std::string> paths, const HashedFiles& from);
  ~BackgroundHasher();

  HashedFiles progress() const;

 private:
  void Work(const std::vector<std::string>& paths);

  mutable std::mutex mutex_;
  std::condition_variable stopped_;
  bool stopping_ = false;
  HashedFiles progress_;
  std::thread thread_;
};

}  // namespace sconce::internal

#endif  // SCONCE_TRAINER_DATA_FILES_FILE_HASHER_H_
