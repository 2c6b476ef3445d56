// Turns a file's bytes into UTF-8, through ICU. The encoding is the one that a
// byte-order mark or else the caller names, and otherwise UTF-8.

#ifndef SCONCE_BASE_TEXT_DECODER_H_
#define SCONCE_BASE_TEXT_DECODER_H_

#include <cstdint>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "sconce/base/byte_source.h"

namespace sconce::internal {

struct TextEncoding {
  // Such as "windows-1252". Empty stands for UTF-8.
  std::string name;
  // The config field that sets the name, for messages. May be empty.
  std::string field;
};

// Drops the byte-order mark. At a byte that the encoding lacks, the source
// first gives the text before it and then fails, so that the line is known.
absl::StatusOr<ByteSource> Decoded(ByteSource bytes, TextEncoding encoding);

// Decodes all of `bytes`. An error at a bad byte starts with "line N: ".
absl::StatusOr<std::string> DecodeText(std::string_view bytes,
                                       TextEncoding encoding = {});

// Counts each LF, CRLF and CR once.
std::int64_t CountLineBreaks(std::string_view text);

}  // namespace sconce::internal

#endif  // SCONCE_BASE_TEXT_DECODER_H_
