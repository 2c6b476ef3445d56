#include "sconce/trainer/data/text/alphabet.h"

#include <cstring>
#include <memory>
#include <optional>

#include "absl/status/status_macros.h"
#include "absl/strings/str_format.h"
#include "absl/strings/strip.h"
#include "sconce/base/utf8.h"

namespace sconce::internal {
namespace {

absl::Status NotText(std::int64_t line, char byte) {
  return absl::InvalidArgumentError(absl::StrFormat(
      "line %d: the byte 0x%02X is not UTF-8 text; save the file as UTF-8, or "
      "set unit: BYTES",
      line, static_cast<std::uint8_t>(byte)));
}

absl::Status Unknown(std::int64_t line, char32_t character) {
  std::string shown;
  AppendCharacter(character < ' ' ? U' ' : character, shown);
  return absl::InvalidArgumentError(absl::StrFormat(
      "line %d: the model has no token for \"%s\" (U+%04X), which its training "
      "text lacked",
      line, shown, std::uint32_t{character}));
}

// `visit` returns whether it knows the character.
template <typename Visit>
absl::Status ForEachCharacter(std::string_view text, std::int64_t line,
                              Visit visit) {
  while (!text.empty()) {
    std::optional<char32_t> character = TakeCharacter(text);
    if (!character.has_value()) return NotText(line, text.front());
    // A binary file would otherwise pass.
    if (*character == 0) return NotText(line, 0);
    if (*character == '\r') {
      absl::ConsumePrefix(&text, "\n");
      character = '\n';
    }
    if (!visit(*character)) return Unknown(line, *character);
    if (*character == '\n') ++line;
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<Alphabet> Alphabet::Of(std::string_view text) {
  Alphabet alphabet;
  std::vector<std::int32_t>& ids = alphabet.ids_;
  ABSL_RETURN_IF_ERROR(ForEachCharacter(text, 1, [&](char32_t character) {
    if (character >= ids.size()) ids.resize(character + 1, -1);
    ids[character] = 0;
    return true;
  }));
  for (char32_t character = 0; character < ids.size(); ++character) {
    if (ids[character] < 0) continue;
    ids[character] = alphabet.size();
    alphabet.characters_ += character;
  }
  return alphabet;
}

std::string Alphabet::ToString() const {
  std::string text;
  for (const char32_t character : characters_) AppendCharacter(character, text);
  return text;
}

absl::StatusOr<Array> Alphabet::Encode(std::string_view text,
                                       std::int64_t first_line) const {
  std::size_t width = 1;
  while (size() > std::int64_t{1} << 8 * width) width *= 2;
  // With room for the whole of the last id, whose end the next would overwrite.
  const std::shared_ptr<char[]> storage =
      std::make_unique_for_overwrite<char[]>(text.size() * width + 4);
  std::int64_t count = 0;
  ABSL_RETURN_IF_ERROR(
      ForEachCharacter(text, first_line, [&](char32_t character) {
        if (character >= ids_.size() || ids_[character] < 0) return false;
        std::memcpy(&storage[count++ * width], &ids_[character], 4);
        return true;
      }));
  return Array{.element_bytes = width,
               .shape = {count},
               .bytes = {storage.get(), count * width},
               .owner = storage};
}

void Alphabet::AppendDecoded(std::int64_t id, std::string& text) const {
  AppendCharacter(id >= 0 && id < size() ? characters_[id] : U'\ufffd', text);
}

}  // namespace sconce::internal
