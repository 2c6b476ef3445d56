#ifndef SCONCE_CHECKPOINT_FORMATS_TENSORS_MEMORY_FILE_H_
#define SCONCE_CHECKPOINT_FORMATS_TENSORS_MEMORY_FILE_H_

#include <algorithm>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <utility>

#include "absl/status/status.h"
#include "sconce/base/file_system.h"

namespace sconce {

// This file keeps its bytes in a string.
class MemoryFile final : public ReadableFile, public WritableFile {
 public:
  MemoryFile() = default;
  explicit MemoryFile(std::string bytes) : bytes_(std::move(bytes)) {}

  const std::string& bytes() const { return bytes_; }
  std::uint64_t size() const override { return bytes_.size(); }

  absl::Status ReadAt(std::uint64_t offset,
                      std::span<char> out) const override {
    if (offset > size() || out.size() > size() - offset) {
      return absl::DataLossError("is truncated");
    }
    std::copy_n(bytes_.data() + offset, out.size(), out.data());
    return absl::OkStatus();
  }

  absl::Status Append(std::string_view bytes) override {
    bytes_ += bytes;
    return absl::OkStatus();
  }
  absl::Status Sync() override { return absl::OkStatus(); }
  absl::Status Close() override { return absl::OkStatus(); }

 private:
  std::string bytes_;
};

}  // namespace sconce

#endif  // SCONCE_CHECKPOINT_FORMATS_TENSORS_MEMORY_FILE_H_
