#ifndef SCONCE_CHECKPOINT_FORMATS_TORCH_ZIP_WRITER_H_
#define SCONCE_CHECKPOINT_FORMATS_TORCH_ZIP_WRITER_H_

#include <cstdint>
#include <string>
#include <string_view>

#include "absl/status/status.h"
#include "sconce/base/file_system.h"

namespace sconce {

// Writes an uncompressed zip archive in one pass, with each entry's bytes
// aligned so that PyTorch can map them. libzip does neither. Equal entries give
// equal bytes.
class ZipWriter {
 public:
  // `out` must outlive the writer. Sizes and offsets from `zip64_from` up use
  // the zip64 extension; only tests lower it.
  explicit ZipWriter(WritableFile& out, std::uint64_t zip64_from = 0xffffffff)
      : out_(out), zip64_from_(zip64_from) {}

  absl::Status Add(std::string_view name, std::string_view bytes);
  // Writes the directory, without which the archive cannot be read.
  absl::Status Finish();

 private:
  WritableFile& out_;
  std::uint64_t zip64_from_;
  std::uint64_t offset_ = 0;
  std::uint64_t entries_ = 0;
  std::string directory_;
};

}  // namespace sconce

#endif  // SCONCE_CHECKPOINT_FORMATS_TORCH_ZIP_WRITER_H_
