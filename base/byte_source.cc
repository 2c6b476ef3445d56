#include "sconce/base/byte_source.h"

#include <algorithm>
#include <cstdint>
#include <utility>

#include "absl/status/status_macros.h"

namespace sconce::internal {

ByteSource BytesOf(std::string_view bytes) {
  return [bytes](std::span<char> out) mutable {
    const std::size_t count = bytes.copy(out.data(), out.size());
    bytes.remove_prefix(count);
    return count;
  };
}

ByteSource BytesOf(std::shared_ptr<const ReadableFile> file) {
  return [file = std::move(file), offset = std::uint64_t{0}](
             std::span<char> out) mutable -> absl::StatusOr<std::size_t> {
    out = out.first(std::min<std::uint64_t>(out.size(), file->size() - offset));
    ABSL_RETURN_IF_ERROR(file->ReadAt(offset, out));
    offset += out.size();
    return out.size();
  };
}

absl::StatusOr<std::size_t> ReadFully(const ByteSource& source,
                                      std::span<char> out) {
  std::size_t filled = 0;
  while (filled < out.size()) {
    ABSL_ASSIGN_OR_RETURN(const std::size_t count, source(out.subspan(filled)));
    if (count == 0) break;
    filled += count;
  }
  return filled;
}

}  // namespace sconce::internal
