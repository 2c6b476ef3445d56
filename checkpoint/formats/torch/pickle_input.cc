#include "sconce/checkpoint/formats/torch/pickle_input.h"

#include <algorithm>

#include "absl/status/status_macros.h"

namespace sconce {

absl::Status PickleInput::Skip(std::uint64_t count) {
  if (offset_ > file_.size() || count > file_.size() - offset_) {
    return absl::DataLossError("it is truncated");
  }
  offset_ += count;
  return absl::OkStatus();
}

absl::StatusOr<std::string_view> PickleInput::Bytes(std::size_t count) {
  constexpr std::uint64_t kBufferBytes = std::uint64_t{64} << 10;
  const std::uint64_t start = offset_;
  ABSL_RETURN_IF_ERROR(Skip(count));
  if (offset_ > buffer_offset_ + buffer_.size()) {
    buffer_offset_ = start;
    buffer_.resize(std::min(std::max<std::uint64_t>(count, kBufferBytes),
                            file_.size() - start));
    ABSL_RETURN_IF_ERROR(file_.ReadAt(start, buffer_));
  }
  return std::string_view(buffer_).substr(start - buffer_offset_, count);
}

absl::StatusOr<std::string> PickleInput::Line() {
  constexpr std::size_t kMostLineBytes = 4096;
  std::string line;
  while (line.size() < kMostLineBytes) {
    ABSL_ASSIGN_OR_RETURN(const std::string_view byte, Bytes(1));
    if (byte == "\n") return line;
    line += byte;
  }
  return absl::DataLossError("a name has no end");
}

absl::StatusOr<std::uint64_t> PickleInput::Unsigned(std::size_t width) {
  ABSL_ASSIGN_OR_RETURN(const std::string_view bytes, Bytes(width));
  std::uint64_t value = 0;
  for (std::size_t i = 0; i < width; ++i) {
    value |= std::uint64_t{static_cast<unsigned char>(bytes[i])} << (8 * i);
  }
  return value;
}

absl::StatusOr<std::int64_t> PickleInput::Signed(std::size_t width) {
  if (width == 0) return 0;
  ABSL_ASSIGN_OR_RETURN(const std::uint64_t value, Unsigned(width));
  const std::size_t unused_bits = 64 - (8 * width);
  return static_cast<std::int64_t>(value << unused_bits) >> unused_bits;
}

}  // namespace sconce
