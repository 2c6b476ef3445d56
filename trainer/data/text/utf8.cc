#include "sconce/trainer/data/text/utf8.h"

#include <bit>
#include <cstdint>

namespace sconce::internal {
namespace {

constexpr char32_t kReplacement = 0xfffd;

bool IsCharacter(char32_t code) {
  return code < 0xd800 || (code > 0xdfff && code <= 0x10ffff);
}

int EncodedLength(char32_t code) {
  return 1 + int{code >= 0x80} + int{code >= 0x800} + int{code >= 0x10000};
}

}  // namespace

std::optional<char32_t> TakeCharacter(std::string_view& text) {
  if (text.empty()) return std::nullopt;
  const auto lead = static_cast<std::uint8_t>(text.front());
  const int length = std::countl_one(lead);
  if (length == 0) {
    text.remove_prefix(1);
    return lead;
  }
  if (length == 1 || length > 4 || length > std::ssize(text)) {
    return std::nullopt;
  }
  char32_t code = lead & (0x7f >> length);
  for (const char byte : text.substr(1, length - 1)) {
    if ((byte & 0xc0) != 0x80) return std::nullopt;
    code = code << 6 | (byte & 0x3f);
  }
  if (!IsCharacter(code) || EncodedLength(code) != length) return std::nullopt;
  text.remove_prefix(length);
  return code;
}

void AppendCharacter(char32_t character, std::string& text) {
  if (!IsCharacter(character)) character = kReplacement;
  const int length = EncodedLength(character);
  int shift = 6 * (length - 1);
  text += static_cast<char>((length > 1 ? 0xf00 >> length : 0) |
                            character >> shift);
  while ((shift -= 6) >= 0) {
    text += static_cast<char>(0x80 | (character >> shift & 0x3f));
  }
}

std::string ValidUtf8(std::string_view bytes) {
  std::string text;
  while (!bytes.empty()) {
    const std::optional<char32_t> character = TakeCharacter(bytes);
    if (!character.has_value()) bytes.remove_prefix(1);
    AppendCharacter(character.value_or(kReplacement), text);
  }
  return text;
}

}  // namespace sconce::internal
