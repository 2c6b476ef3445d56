#ifndef SCONCE_TRAINER_DATA_MAPPED_FILE_H_
#define SCONCE_TRAINER_DATA_MAPPED_FILE_H_

#include <cstdint>
#include <filesystem>
#include <memory>
#include <span>
#include <string_view>

#include "absl/status/statusor.h"
#include "sconce/base/file_system.h"

namespace sconce::internal {

// A file whose pages are read when they are touched, so that it may be larger
// than memory. Nobody may shorten it meanwhile.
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
  explicit MappedFile(std::string_view bytes) : bytes_(bytes) {}

  std::string_view bytes_;
};

}  // namespace sconce::internal

#endif  // SCONCE_TRAINER_DATA_MAPPED_FILE_H_
