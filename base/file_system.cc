#include "sconce/base/file_system.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <system_error>
#include <utility>

#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"

namespace sconce {
namespace {

using Path = FileSystem::Path;

absl::Status SystemError(std::string_view verb, const Path& path,
                         int code = errno) {
  return absl::ErrnoToStatus(code,
                             absl::StrCat(path.string(), ": cannot ", verb));
}

// Whether writing to `path` would change a file that has another name.
bool IsLink(const Path& path) {
  struct stat info = {};
  return lstat(path.c_str(), &info) == 0 &&
         (S_ISLNK(info.st_mode) ||
          (S_ISREG(info.st_mode) && info.st_nlink > 1));
}

// Puts a copy of what the link at `path` leads to in its place.
absl::Status ReplaceWithCopy(const Path& path) {
  const Path copy =
      path.parent_path() / ("." + path.filename().string() + ".sconce-partial");
  std::error_code error;
  std::filesystem::remove(copy, error);
  std::filesystem::copy_file(path, copy, error);
  if (error) return SystemError("replace this link", path, error.value());
  // A power cut must not leave an empty copy in the link's place.
  const int fd = open(copy.c_str(), O_RDONLY | O_CLOEXEC);
  if (fd < 0) return SystemError("open", copy);
  const bool moved =
      fdatasync(fd) == 0 && rename(copy.c_str(), path.c_str()) == 0;
  const int code = errno;
  close(fd);
  return moved ? absl::OkStatus()
               : SystemError("replace this link", path, code);
}

// Gives the file `successor` the mode and group of the file `former`, as far as
// this user and the file system allow.
void HandOnMode(const Path& former, const Path& successor) {
  struct stat old = {};
  struct stat info = {};
  if (stat(former.c_str(), &old) != 0 || !S_ISREG(old.st_mode) ||
      lstat(successor.c_str(), &info) != 0 || !S_ISREG(info.st_mode)) {
    return;
  }
  const bool same_group =
      info.st_gid == old.st_gid ||
      chown(successor.c_str(), info.st_uid, old.st_gid) == 0;
  // Another group must not gain what was meant for the former one.
  chmod(successor.c_str(),
        old.st_mode & (S_IRWXU | S_IRWXO | (same_group ? S_IRWXG : 0)));
}

// Owns a file descriptor.
class Descriptor {
 public:
  static absl::StatusOr<Descriptor> Open(const Path& path, int flags) {
    const int fd = open(path.c_str(), flags | O_CLOEXEC, 0666);
    if (fd < 0) return SystemError("open", path);
    return Descriptor(fd, path);
  }

  Descriptor(Descriptor&& other) noexcept
      : fd_(std::exchange(other.fd_, -1)), path_(std::move(other.path_)) {}
  ~Descriptor() { Close().IgnoreError(); }

  absl::Status Close() {
    if (fd_ < 0 || close(std::exchange(fd_, -1)) == 0) return absl::OkStatus();
    return SystemError("close", path_);
  }

  int fd() const { return fd_; }
  const Path& path() const { return path_; }

 private:
  Descriptor(int fd, Path path) : fd_(fd), path_(std::move(path)) {}

  int fd_;
  Path path_;
};

class LocalReadableFile final : public ReadableFile {
 public:
  LocalReadableFile(Descriptor file, std::uint64_t size)
      : file_(std::move(file)), size_(size) {}

  std::uint64_t size() const override { return size_; }

  absl::Status ReadAt(std::uint64_t offset,
                      std::span<char> out) const override {
    while (!out.empty()) {
      const ssize_t count =
          pread(file_.fd(), out.data(), out.size(), static_cast<off_t>(offset));
      if (count < 0 && errno == EINTR) continue;
      if (count < 0) return SystemError("read", file_.path());
      if (count == 0) {
        return absl::DataLossError(absl::StrCat(
            file_.path().string(), ": truncated at byte ", offset));
      }
      offset += count;
      out = out.subspan(count);
    }
    return absl::OkStatus();
  }

 private:
  Descriptor file_;
  std::uint64_t size_;
};

class LocalWritableFile final : public WritableFile {
 public:
  explicit LocalWritableFile(Descriptor file) : file_(std::move(file)) {}

  absl::Status Append(std::string_view bytes) override {
    while (!bytes.empty()) {
      const ssize_t count = write(file_.fd(), bytes.data(), bytes.size());
      if (count < 0 && errno == EINTR) continue;
      if (count < 0) return SystemError("write", file_.path());
      bytes.remove_prefix(count);
    }
    return absl::OkStatus();
  }

  absl::Status Sync() override {
    if (fdatasync(file_.fd()) != 0) return SystemError("sync", file_.path());
    return absl::OkStatus();
  }

  absl::Status Close() override { return file_.Close(); }

 private:
  Descriptor file_;
};

class Local final : public FileSystem {
 public:
  absl::StatusOr<FileKind> KindOf(const Path& path) override {
    struct stat info = {};
    if (stat(path.c_str(), &info) == 0) {
      return S_ISDIR(info.st_mode) ? FileKind::kFolder : FileKind::kFile;
    }
    if (errno == ENOENT || errno == ENOTDIR) return FileKind::kMissing;
    return SystemError("examine", path);
  }

  absl::StatusOr<std::vector<std::string>> List(const Path& folder) override {
    std::vector<std::string> names;
    std::error_code error;
    for (std::filesystem::directory_iterator entry(folder, error), end;
         !error && entry != end; entry.increment(error)) {
      names.push_back(entry->path().filename());
    }
    if (error) return SystemError("list", folder, error.value());
    std::ranges::sort(names);
    return names;
  }

  absl::StatusOr<std::unique_ptr<ReadableFile>> OpenForReading(
      const Path& path) override {
    // Without O_NONBLOCK, opening a named pipe would hang.
    ABSL_ASSIGN_OR_RETURN(Descriptor file,
                          Descriptor::Open(path, O_RDONLY | O_NONBLOCK));
    struct stat info = {};
    if (fstat(file.fd(), &info) != 0) return SystemError("examine", path);
    if (!S_ISREG(info.st_mode)) {
      return absl::InvalidArgumentError(
          absl::StrCat(path.string(), ": not a regular file"));
    }
    return std::make_unique<LocalReadableFile>(std::move(file), info.st_size);
  }

  absl::StatusOr<std::unique_ptr<WritableFile>> Create(
      const Path& path) override {
    if (IsLink(path) && unlink(path.c_str()) != 0) {
      return SystemError("replace this link", path);
    }
    return OpenForWriting(path, O_TRUNC);
  }

  absl::StatusOr<std::unique_ptr<WritableFile>> OpenForAppending(
      const Path& path) override {
    if (IsLink(path)) ABSL_RETURN_IF_ERROR(ReplaceWithCopy(path));
    return OpenForWriting(path, O_APPEND);
  }

  absl::Status MakeFolder(const Path& path) override {
    if (mkdir(path.c_str(), 0777) != 0) return SystemError("create", path);
    return absl::OkStatus();
  }

  absl::Status Rename(const Path& from, const Path& to) override {
    HandOnMode(to, from);
    if (rename(from.c_str(), to.c_str()) == 0) return absl::OkStatus();
    const int code = errno;
    return SystemError(absl::StrCat("rename to ", to.string()), from, code);
  }

  absl::Status Remove(const Path& path) override {
    std::error_code error;
    std::filesystem::remove_all(path, error);
    if (error) return SystemError("remove", path, error.value());
    return absl::OkStatus();
  }

  absl::Status SyncFolder(const Path& folder) override {
    ABSL_ASSIGN_OR_RETURN(
        const Descriptor opened,
        Descriptor::Open(folder.empty() ? "." : folder, O_DIRECTORY));
    // Some network file systems cannot sync a folder, and say so with EINVAL.
    if (fsync(opened.fd()) != 0 && errno != EINVAL) {
      return SystemError("sync", folder);
    }
    return absl::OkStatus();
  }

 private:
  static absl::StatusOr<std::unique_ptr<WritableFile>> OpenForWriting(
      const Path& path, int flags) {
    ABSL_ASSIGN_OR_RETURN(
        Descriptor file,
        Descriptor::Open(path, O_WRONLY | O_CREAT | O_NOFOLLOW | flags));
    return std::make_unique<LocalWritableFile>(std::move(file));
  }
};

}  // namespace

FileSystem& LocalFileSystem() {
  static auto* const kLocal = new Local();
  return *kLocal;
}

}  // namespace sconce
