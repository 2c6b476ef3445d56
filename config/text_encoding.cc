#include "sconce/config/text_encoding.h"

#include <algorithm>
#include <array>
#include <cstdint>

#include "absl/status/status.h"
#include "absl/status/status_macros.h"
#include "absl/strings/ascii.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/strip.h"

namespace sconce {
namespace {

constexpr std::string_view kByteOrderMark = "\uFEFF";

absl::Status NotText() {
  return absl::InvalidArgumentError(
      "is binary, damaged or in an unknown encoding; a config is UTF-8 or "
      "UTF-16 text");
}

bool IsSurrogate(std::uint32_t code) { return code >= 0xD800 && code < 0xE000; }

void AppendUtf8(std::uint32_t code, std::string& text) {
  constexpr std::array<std::uint32_t, 4> kLeads = {0x00, 0xC0, 0xE0, 0xF0};
  const int more = static_cast<int>(code >= 0x80) +
                   static_cast<int>(code >= 0x800) +
                   static_cast<int>(code >= 0x10000);
  text += static_cast<char>(kLeads[more] | (code >> (6 * more)));
  for (int i = more - 1; i >= 0; --i) {
    text += static_cast<char>(0x80 | ((code >> (6 * i)) & 0x3F));
  }
}

absl::StatusOr<std::string> FromUtf16(std::string_view bytes, bool big_endian) {
  if (bytes.size() % 2 != 0) return NotText();
  const auto unit = [&](size_t at) -> std::uint32_t {
    if (at >= bytes.size()) return 0;
    const auto first = static_cast<std::uint8_t>(bytes[at]);
    const auto second = static_cast<std::uint8_t>(bytes[at + 1]);
    return big_endian ? first << 8 | second : second << 8 | first;
  };
  std::string text;
  for (size_t at = 0; at < bytes.size(); at += 2) {
    std::uint32_t code = unit(at);
    if (IsSurrogate(code)) {
      at += 2;
      const std::uint32_t low = unit(at);
      if (code >= 0xDC00 || low < 0xDC00 || !IsSurrogate(low)) return NotText();
      code = 0x10000 + ((code - 0xD800) << 10) + (low - 0xDC00);
    }
    AppendUtf8(code, text);
  }
  return text;
}

}  // namespace

absl::StatusOr<std::string> DecodeText(std::string_view bytes) {
  std::string converted;
  // Without a byte-order mark, UTF-16 shows in the first character's zero half.
  if (bytes.size() >= 2) {
    const bool big = bytes.starts_with("\xFE\xFF") || bytes[0] == '\0';
    if (big || bytes.starts_with("\xFF\xFE") || bytes[1] == '\0') {
      ABSL_ASSIGN_OR_RETURN(converted, FromUtf16(bytes, big));
      bytes = converted;
    }
  }
  while (absl::ConsumePrefix(&bytes, kByteOrderMark)) {
  }
  absl::ConsumeSuffix(&bytes, "\x1A");  // DOS's end of file.
  if (std::ranges::any_of(bytes, [](char c) {
        return absl::ascii_iscntrl(c) && !absl::ascii_isspace(c);
      })) {
    return NotText();
  }
  return absl::StrReplaceAll(bytes,
                             {{"\r\r\n", "\n"}, {"\r\n", "\n"}, {"\r", "\n"}});
}

size_t Utf8CharacterSize(std::string_view text) {
  if (text.empty()) return 0;
  const auto lead = static_cast<std::uint8_t>(text[0]);
  if (lead < 0x80) return 1;
  if (lead < 0xC0 || lead >= 0xF8) return 0;
  const size_t size =
      2 + static_cast<size_t>(lead >= 0xE0) + static_cast<size_t>(lead >= 0xF0);
  if (text.size() < size) return 0;
  std::uint32_t code = lead & (0x7F >> size);
  for (size_t i = 1; i < size; ++i) {
    if ((text[i] & 0xC0) != 0x80) return 0;
    code = code << 6 | (text[i] & 0x3F);
  }
  constexpr std::array<std::uint32_t, 3> kLeast = {0x80, 0x800, 0x10000};
  const bool valid =
      code >= kLeast[size - 2] && code <= 0x10FFFF && !IsSurrogate(code);
  return valid ? size : 0;
}

bool IsUtf8(std::string_view text) {
  while (const size_t size = Utf8CharacterSize(text)) text.remove_prefix(size);
  return text.empty();
}

size_t LeadingSpaceSize(std::string_view text) {
  if (text.empty()) return 0;
  if (absl::ascii_isascii(text[0])) return absl::ascii_isspace(text[0]) ? 1 : 0;
  constexpr std::array<std::string_view, 5> kSpaces = {
      "\u00A0", "\u200B", "\u202F", "\u3000", kByteOrderMark};
  for (const std::string_view space : kSpaces) {
    if (text.starts_with(space)) return space.size();
  }
  return 0;
}

bool StartsWithCurlyQuote(std::string_view text) {
  constexpr std::array<std::string_view, 5> kQuotes = {
      "\u2018", "\u2019", "\u201C", "\u201D", "\u201E"};
  return std::ranges::any_of(
      kQuotes, [&](std::string_view quote) { return text.starts_with(quote); });
}

}  // namespace sconce
