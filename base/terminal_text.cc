#include "sconce/base/terminal_text.h"

#include <optional>
#include <utility>

#include "absl/strings/escaping.h"
#include "sconce/base/utf8.h"

namespace sconce::internal {
namespace {

bool IsSafe(char32_t character) {
  const auto in = [character](char32_t first, char32_t last) {
    return character >= first && character <= last;
  };
  if (character < 0x20) return character == '\n' || character == '\t';
  return !in(0x7F, 0x9F) && !in(0x202A, 0x202E) && !in(0x2066, 0x2069);
}

}  // namespace

std::string EscapeForTerminal(std::string_view text) {
  std::string escaped;
  escaped.reserve(text.size());
  while (!text.empty()) {
    const std::string_view before = text;
    const std::optional<char32_t> character = TakeCharacter(text);
    if (!character.has_value()) text.remove_prefix(1);
    const std::string_view bytes =
        before.substr(0, before.size() - text.size());
    if (character.has_value() && IsSafe(*character)) {
      escaped += bytes;
    } else {
      escaped += absl::CEscape(bytes);
    }
  }
  return escaped;
}

EscapingStream::EscapingStream(std::ostream& out)
    : std::ostream(nullptr), buffer_(out) {
  rdbuf(&buffer_);
}

EscapingStream::~EscapingStream() { buffer_.pubsync(); }

EscapingStream::Buffer::int_type EscapingStream::Buffer::overflow(
    int_type byte) {
  if (byte == traits_type::eof()) return traits_type::not_eof(byte);
  line_ += traits_type::to_char_type(byte);
  return byte != '\n' || PassOn() ? byte : traits_type::eof();
}

int EscapingStream::Buffer::sync() {
  return PassOn() && out_.flush().good() ? 0 : -1;
}

bool EscapingStream::Buffer::PassOn() {
  out_ << EscapeForTerminal(std::exchange(line_, ""));
  return out_.good();
}

}  // namespace sconce::internal
