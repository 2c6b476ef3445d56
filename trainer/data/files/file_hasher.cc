#include "sconce/trainer/data/files/file_hasher.h"

#include <sys/stat.h>

#include <algorithm>
#include <chrono>
#include <utility>

#include "absl/functional/function_ref.h"
#include "sconce/base/file_system.h"
#include "sconce/trainer/data/hash.h"

namespace sconce::internal {
namespace {

constexpr std::uint64_t kPieceBytes = 4 << 20;
constexpr std::uint64_t kMostBytesAtOnce = 256 << 20;
// Beyond this, hashing is paced, so that it leaves the disk to training.
constexpr std::uint64_t kMostBytesUnpaced = std::uint64_t{4} << 30;

struct stat FactsOf(const std::string& path) {
  struct stat facts = {};
  return stat(path.c_str(), &facts) == 0 ? facts : decltype(facts){};
}

// Adds pieces to `hashed` for as long as `go_on` says so.
void HashPieces(const std::vector<std::string>& paths, HashedFiles& hashed,
                absl::FunctionRef<bool()> go_on) {
  std::string piece;
  std::uint64_t start = 0;
  for (const std::string& path : paths) {
    const std::uint64_t end = start + FactsOf(path).st_size;
    if (hashed.bytes < end) {
      const auto file = LocalFileSystem().OpenForReading(path);
      while (hashed.bytes < end) {
        if (!go_on()) return;
        piece.resize(std::min(kPieceBytes, end - hashed.bytes));
        if (file.ok() && (*file)->ReadAt(hashed.bytes - start, piece).ok())
          hashed.digest = Hash(piece, hashed.digest);
        hashed.bytes += piece.size();
      }
    }
    start = end;
  }
}

}  // namespace

HashedFiles StartHashing(const std::vector<std::string>& paths) {
  HashedFiles hashed;
  for (const std::string& path : paths) {
    const struct stat facts = FactsOf(path);
    hashed.total_bytes += facts.st_size;
    for (const std::int64_t fact :
         {facts.st_size, static_cast<std::int64_t>(facts.st_ino),
          facts.st_mtim.tv_sec, facts.st_mtim.tv_nsec, facts.st_ctim.tv_sec,
          facts.st_ctim.tv_nsec}) {
      hashed.stamp = Mix(hashed.stamp, fact);
    }
  }
  if (hashed.total_bytes > kMostBytesAtOnce) return hashed;
  HashPieces(paths, hashed, [] { return true; });
  // Their digest is all that is needed, and it is the same on every machine.
  hashed.stamp = 0;
  return hashed;
}

bool CatchUp(const std::vector<std::string>& paths, const HashedFiles& former,
             HashedFiles& now) {
  if (former.total_bytes != now.total_bytes) return false;
  if (now.bytes < former.bytes && now.stamp == former.stamp) now = former;
  HashPieces(paths, now, [&] { return now.bytes < former.bytes; });
  return now.bytes > former.bytes || now.digest == former.digest;
}

BackgroundHasher::BackgroundHasher(std::vector<std::string> paths,
                                   const HashedFiles& from)
    : progress_(from),
      thread_([this, paths = std::move(paths)] { Work(paths); }) {}

BackgroundHasher::~BackgroundHasher() {
  {
    const std::scoped_lock lock(mutex_);
    stopping_ = true;
  }
  stopped_.notify_one();
  thread_.join();
}

HashedFiles BackgroundHasher::progress() const {
  const std::scoped_lock lock(mutex_);
  return progress_;
}

void BackgroundHasher::Work(const std::vector<std::string>& paths) {
  using std::chrono::microseconds;
  constexpr std::uint64_t kBytesPerMicrosecond = 128;
  HashedFiles hashed = progress();
  const bool is_paced = hashed.total_bytes > kMostBytesUnpaced;
  const std::uint64_t first = hashed.bytes;
  // A short trial should read only what it needs.
  const auto start =
      std::chrono::steady_clock::now() + std::chrono::seconds(30);
  const auto report = [&] {
    std::unique_lock lock(mutex_);
    progress_ = hashed;
    if (is_paced && hashed.bytes < hashed.total_bytes) {
      stopped_.wait_until(
          lock,
          start + microseconds((hashed.bytes - first) / kBytesPerMicrosecond),
          [&] { return stopping_; });
    }
    return !stopping_;
  };
  HashPieces(paths, hashed, report);
  report();
}

}  // namespace sconce::internal
