// Turns a file, however an editor saved it, into plain text.

#ifndef SCONCE_CONFIG_TEXT_ENCODING_H_
#define SCONCE_CONFIG_TEXT_ENCODING_H_

#include <cstddef>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"

namespace sconce {

// Converts UTF-16 to UTF-8, drops a byte-order mark and ends every line with
// '\n'. Refuses binary data. Other bytes that are not UTF-8 stay, since they
// are harmless in a comment.
absl::StatusOr<std::string> DecodeText(std::string_view bytes);

// The bytes in the first character; 0 if there is none or it is not UTF-8.
std::size_t Utf8CharacterSize(std::string_view text);

bool IsUtf8(std::string_view text);

// The bytes in a leading space, of ASCII or the kinds that come with text
// pasted from a page; or 0.
std::size_t LeadingSpaceSize(std::string_view text);

bool StartsWithCurlyQuote(std::string_view text);

}  // namespace sconce

#endif  // SCONCE_CONFIG_TEXT_ENCODING_H_
