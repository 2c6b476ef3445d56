#ifndef SCONCE_TRAINER_DATA_FILES_MAPPED_FILE_H_
#define SCONCE_TRAINER_DATA_FILES_MAPPED_FILE_H_

#include <cstdint>
#include <filesystem>
#include <memory>
#include <span>
#include <string_view>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "sconce/base/file_system.h"

namespace sconce::internal {

struct Mapping;

// A file whose pages are read when they are touched, so that it may be larger
// than memory. If it shrinks meanwhile, what is gone reads as zeros and does
// not end the process, so call CheckMappedBytes after reading from `bytes`.
class MappedFile final : public ReadableFile {
 public:
  // Errors name the path.
  static absl::StatusOr<std::shared_ptr<const MappedFile>> Open(
      const std::filesystem::path& path);
  ~MappedFile() override;

  MappedFile(const MappedFile&) = delete;
  MappedFile& operator=(const MappedFile&) = delete;

  std::string_view bytes() const { return bytes_; }

  std::uint64_t size() const override { return bytes_.size(); }
  absl::Status ReadAt(std::uint64_t offset, std::span<char> out) const override;

 private:
  MappedFile(std::string_view bytes, const std::filesystem::path& path);

  std::string_view bytes_;
  // Null for an empty file.
  Mapping* mapping_ = nullptr;
};

// Fails, naming the file, if `bytes` lie in a MappedFile that has shrunk. It
// makes no system call, and passes bytes from anywhere else.
absl::Status CheckMappedBytes(std::string_view bytes);

}  // namespace sconce::internal

#endif  // SCONCE_TRAINER_DATA_FILES_MAPPED_FILE_H_
