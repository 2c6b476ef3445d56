// From a file to UTF-8, a piece at a time.

#ifndef SCONCE_TRAINER_DATA_TABLE_TEXT_SOURCE_H_
#define SCONCE_TRAINER_DATA_TABLE_TEXT_SOURCE_H_

#include <cstddef>
#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"

namespace sconce::internal {

// Fills the start of its argument and returns how much: 0 only at the end.
using ByteSource = std::function<absl::StatusOr<std::size_t>(std::span<char>)>;

// Starts the same bytes afresh at each call.
using SourceOpener = std::function<absl::StatusOr<ByteSource>()>;

// A file's bytes, unpacked if they are gzipped. The default limit on unpacked
// bytes is 200 times the file's size, and at least 256 MiB.
SourceOpener FileOpener(std::string path,
                        std::optional<std::uint64_t> most_unpacked = {});

// `bytes` must outlive the sources.
SourceOpener MemoryOpener(std::string_view bytes);

// Converts to UTF-8, less a byte-order mark. Text that is not Unicode is taken
// as `encoding` or, if that is empty, as Windows-1252, which sets `*guessed`.
ByteSource Decoded(ByteSource bytes, std::string encoding, bool* guessed);

}  // namespace sconce::internal

#endif  // SCONCE_TRAINER_DATA_TABLE_TEXT_SOURCE_H_
