#ifndef SCONCE_BASE_BYTE_SOURCE_H_
#define SCONCE_BASE_BYTE_SOURCE_H_

#include <cstddef>
#include <functional>
#include <memory>
#include <span>
#include <string_view>

#include "absl/status/statusor.h"
#include "sconce/base/file_system.h"

namespace sconce::internal {

// Fills the start of its argument with the next bytes, and returns how many.
// Given any room, it returns 0 only at the end.
using ByteSource = std::function<absl::StatusOr<std::size_t>(std::span<char>)>;

// `bytes` must outlive the source.
ByteSource BytesOf(std::string_view bytes);
ByteSource BytesOf(std::shared_ptr<const ReadableFile> file);

// Returns how much of `out` it filled, which is less than all only at the end.
absl::StatusOr<std::size_t> ReadFully(const ByteSource& source,
                                      std::span<char> out);

}  // namespace sconce::internal

#endif  // SCONCE_BASE_BYTE_SOURCE_H_
