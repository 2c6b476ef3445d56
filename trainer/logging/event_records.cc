#include "sconce/trainer/logging/event_records.h"

#include <algorithm>
#include <bit>
#include <cstdint>
#include <cstring>

#include "absl/status/status_macros.h"
#include "absl/status/statusor.h"
#include "sconce/checkpoint/store/crc32c.h"

namespace sconce::internal {
namespace {

static_assert(std::endian::native == std::endian::little);

using Length = std::uint64_t;
using Checksum = std::uint32_t;

Checksum MaskedCrc(std::string_view bytes) {
  return std::rotr(Crc32c(bytes), 15) + 0xa282ead8U;
}

template <typename Number>
std::string_view BytesOf(const Number& number) {
  return {reinterpret_cast<const char*>(&number), sizeof(number)};
}

void AppendChecked(std::string_view bytes, std::string& out) {
  out.append(bytes).append(BytesOf(MaskedCrc(bytes)));
}

// Reads a file from its start, in large pieces.
class CheckedReader {
 public:
  explicit CheckedReader(const ReadableFile& file) : file_(file) {}

  // The next `size` bytes, until the next call. OutOfRange if they or their
  // checksum are missing or wrong.
  absl::StatusOr<std::string_view> Next(Length size) {
    constexpr Length kPiece = 1 << 20;
    const Length left = file_.size() - offset_;
    if (size > left || left - size < sizeof(Checksum)) {
      return absl::OutOfRangeError("");
    }
    const Length needed = size + sizeof(Checksum);
    if (unread_.size() < needed) {
      piece_.resize(std::min(left, std::max(needed, kPiece)));
      ABSL_RETURN_IF_ERROR(file_.ReadAt(offset_, piece_));
      unread_ = piece_;
    }
    const std::string_view bytes = unread_.substr(0, size);
    if (unread_.substr(size, sizeof(Checksum)) != BytesOf(MaskedCrc(bytes))) {
      return absl::OutOfRangeError("");
    }
    unread_.remove_prefix(needed);
    offset_ += needed;
    return bytes;
  }

 private:
  const ReadableFile& file_;
  Length offset_ = 0;
  std::string piece_;
  std::string_view unread_;
};

absl::StatusOr<std::string_view> NextPayload(CheckedReader& reader) {
  Length size = 0;
  ABSL_ASSIGN_OR_RETURN(const std::string_view header,
                        reader.Next(sizeof(size)));
  std::memcpy(&size, header.data(), header.size());
  return reader.Next(size);
}

}  // namespace

void AppendRecord(std::string_view payload, std::string& out) {
  AppendChecked(BytesOf(Length{payload.size()}), out);
  AppendChecked(payload, out);
}

absl::Status ReadRecords(
    const ReadableFile& file,
    absl::FunctionRef<absl::Status(std::string_view payload)> visit) {
  CheckedReader reader(file);
  while (true) {
    const absl::StatusOr<std::string_view> payload = NextPayload(reader);
    if (absl::IsOutOfRange(payload.status())) return absl::OkStatus();
    ABSL_RETURN_IF_ERROR(payload.status());
    ABSL_RETURN_IF_ERROR(visit(*payload));
  }
}

}  // namespace sconce::internal
