#include "sconce/trainer/data/mapped_file.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>

#include "absl/cleanup/cleanup.h"

namespace sconce::internal {

absl::StatusOr<std::shared_ptr<const MappedFile>> MappedFile::Open(
    const std::filesystem::path& path) {
  // Without O_NONBLOCK, opening a pipe would wait for its writer.
  const int descriptor = open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK);
  if (descriptor < 0) return absl::ErrnoToStatus(errno, path.string());
  const absl::Cleanup closer = [descriptor] { close(descriptor); };
  struct stat facts = {};
  if (fstat(descriptor, &facts) != 0) {
    return absl::ErrnoToStatus(errno, path.string());
  }
  if (!S_ISREG(facts.st_mode)) {
    return absl::InvalidArgumentError(
        path.string() + (S_ISDIR(facts.st_mode) ? ": is a folder, not a file"
                                                : ": is not a regular file"));
  }
  std::string_view bytes;
  if (facts.st_size > 0) {
    const void* const start =
        mmap(nullptr, facts.st_size, PROT_READ, MAP_SHARED, descriptor, 0);
    if (start == MAP_FAILED) return absl::ErrnoToStatus(errno, path.string());
    bytes = std::string_view(static_cast<const char*>(start), facts.st_size);
  }
  return std::shared_ptr<const MappedFile>(new MappedFile(bytes));
}

MappedFile::~MappedFile() {
  if (!bytes_.empty()) munmap(const_cast<char*>(bytes_.data()), bytes_.size());
}

absl::Status MappedFile::ReadAt(std::uint64_t offset,
                                std::span<char> out) const {
  if (offset > size() || out.size() > size() - offset) {
    return absl::DataLossError("is truncated");
  }
  bytes_.copy(out.data(), out.size(), offset);
  return absl::OkStatus();
}

}  // namespace sconce::internal
