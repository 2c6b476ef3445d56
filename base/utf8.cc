#include "sconce/base/utf8.h"

#include <unicode/utf8.h>

#include <algorithm>
#include <array>
#include <cstdint>

namespace sconce::internal {
namespace {

constexpr char32_t kReplacement = 0xfffd;

}  // namespace

std::optional<char32_t> TakeCharacter(std::string_view& text) {
  if (text.empty()) return std::nullopt;
  const auto* const bytes = reinterpret_cast<const std::uint8_t*>(text.data());
  const int size = std::min<std::size_t>(text.size(), U8_MAX_LENGTH);
  int taken = 0;
  UChar32 code = 0;
  // NOLINTNEXTLINE(bugprone-inc-dec-in-conditions): inside ICU's macro.
  U8_NEXT(bytes, taken, size, code);
  if (code < 0) return std::nullopt;
  text.remove_prefix(taken);
  return code;
}

void AppendCharacter(char32_t character, std::string& text) {
  if (character > 0x10ffff || U_IS_SURROGATE(character))
    character = kReplacement;
  std::array<char, U8_MAX_LENGTH> bytes = {};
  int size = 0;
  U8_APPEND_UNSAFE(bytes, size, character);
  text.append(bytes.data(), size);
}

bool IsUtf8(std::string_view bytes) {
  while (TakeCharacter(bytes)) {
  }
  return bytes.empty();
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
