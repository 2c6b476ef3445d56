#ifndef SCONCE_BASE_UTF8_H_
#define SCONCE_BASE_UTF8_H_

#include <optional>
#include <string>
#include <string_view>

namespace sconce::internal {

// Removes the first character from `text` and returns it. If `text` is empty or
// does not start with well-formed UTF-8, it is left alone.
std::optional<char32_t> TakeCharacter(std::string_view& text);

// What is no character of Unicode becomes U+FFFD.
void AppendCharacter(char32_t character, std::string& text);

bool IsUtf8(std::string_view bytes);

// Returns `bytes`, with U+FFFD for each that is not part of a character.
std::string ValidUtf8(std::string_view bytes);

}  // namespace sconce::internal

#endif  // SCONCE_BASE_UTF8_H_
