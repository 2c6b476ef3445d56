#include "sconce/trainer/data/files/version_1_encoding.h"

#include <algorithm>
#include <string_view>

#include "absl/strings/ascii.h"
#include "sconce/base/utf8.h"

namespace sconce::internal {

std::string EncodingInVersion1(const ByteSource& bytes,
                               const std::string& named) {
  // So many bytes decide, from the first that is not ASCII.
  constexpr std::size_t kDeciding = 1 << 16;
  std::string text;
  for (bool is_start = true; text.size() < kDeciding; is_start = false) {
    std::string piece(kDeciding, '\0');
    piece.resize(ReadFully(bytes, piece).value_or(0));
    if (piece.empty()) break;
    const std::size_t zero = piece.find('\0');
    if (is_start && zero < 16) return zero % 2 == 0 ? "UTF-16BE" : "UTF-16LE";
    text += piece;
    text.erase(text.begin(),
               std::ranges::find_if_not(text, absl::ascii_isascii));
  }
  std::string_view rest = std::string_view(text).substr(0, kDeciding);
  while (TakeCharacter(rest)) {
  }
  // The last character may be cut short.
  if (rest.size() <= (text.size() < kDeciding ? 0 : 3)) return "UTF-8";
  return named.empty() ? "windows-1252" : named;
}

}  // namespace sconce::internal
