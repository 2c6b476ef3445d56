#ifndef SCONCE_CHECKPOINT_FORMATS_FILE_FORMAT_H_
#define SCONCE_CHECKPOINT_FORMATS_FILE_FORMAT_H_

#include <cstddef>
#include <cstdint>
#include <string_view>

#include "absl/status/statusor.h"

namespace sconce {

enum class FileFormat : std::uint8_t {
  kSafetensors,
  kShardIndex,
  kTorchZip,
  kTorchLegacy,
};

inline constexpr std::size_t kFormatHeadBytes = 512;

// Tells a file's format from its first kFormatHeadBytes, or all of a shorter
// one. For other files the error says what they are, if that is plain to see.
absl::StatusOr<FileFormat> DetectFormat(std::string_view head);

}  // namespace sconce

#endif  // SCONCE_CHECKPOINT_FORMATS_FILE_FORMAT_H_
