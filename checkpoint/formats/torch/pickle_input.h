#ifndef SCONCE_CHECKPOINT_FORMATS_TORCH_PICKLE_INPUT_H_
#define SCONCE_CHECKPOINT_FORMATS_TORCH_PICKLE_INPUT_H_

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "sconce/base/file_system.h"

namespace sconce {

// Reads a file forwards through a buffer. A length is checked against the
// file's before any memory is set aside for it.
class PickleInput {
 public:
  // `file` must outlive this.
  PickleInput(const ReadableFile& file, std::uint64_t offset)
      : file_(file), offset_(offset) {}

  std::uint64_t offset() const { return offset_; }

  // The view lasts until the next call.
  absl::StatusOr<std::string_view> Bytes(std::size_t count);
  // Reads up to a newline, which it consumes.
  absl::StatusOr<std::string> Line();
  // Each reads a little-endian number of up to 8 bytes.
  absl::StatusOr<std::uint64_t> Unsigned(std::size_t width);
  absl::StatusOr<std::int64_t> Signed(std::size_t width);
  absl::Status Skip(std::uint64_t count);

 private:
  const ReadableFile& file_;
  std::uint64_t offset_;
  std::string buffer_;
  std::uint64_t buffer_offset_ = 0;
};

}  // namespace sconce

#endif  // SCONCE_CHECKPOINT_FORMATS_TORCH_PICKLE_INPUT_H_
