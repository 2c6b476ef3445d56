#include "sconce/trainer/data/tokenizer/unicode.h"

#include <unicode/normalizer2.h>
#include <unicode/uniset.h>
#include <unicode/utext.h>

#include <algorithm>
#include <array>

#include "absl/strings/ascii.h"
#include "sconce/base/utf8.h"

namespace sconce::internal::tokenizer {
namespace {

void Check(UErrorCode error, std::string_view what) {
  if (U_FAILURE(error) != 0) Refuse(what, ": ", u_errorName(error));
}

const icu::UnicodeSet& SetOf(const char16_t* pattern) {
  UErrorCode error = U_ZERO_ERROR;
  auto* const set = new icu::UnicodeSet(pattern, error);
  Check(error, "a set of characters");
  return *set->freeze();
}

const icu::UnicodeSet& Unicode9() {
  static const icu::UnicodeSet& set = SetOf(u"[:age=9.0:]");
  return set;
}

UChar32 CharacterOfByte(int byte) {
  if (byte <= ' ') return 0x100 + byte;
  if (byte >= 0x7f && byte <= 0xa0) return 0x121 + byte - 0x7f;
  return byte == 0xad ? 0x143 : byte;
}

}  // namespace

bool IsAscii(std::string_view text) {
  return std::ranges::all_of(text,
                             [](char c) { return absl::ascii_isascii(c); });
}

std::uint32_t BertCategory(UChar32 character) {
  static const icu::UnicodeSet& known = SetOf(u"[:age=8.0:]");
  // These have changed their category since.
  switch (character) {
    case 0x166d:
    case 0x111c9:
      return U_GC_PO_MASK;
    case 0x1734:
    case 0x1171e:
      return U_GC_MN_MASK;
    case 0x1885:
    case 0x1886:
    case 0xa9bd:
      return U_GC_LO_MASK;
    default:
      return character < 0x80 || known.contains(character) != 0
                 ? U_GET_GC_MASK(character)
                 : U_GC_CN_MASK;
  }
}

UChar32 AsRegexSees(UChar32 character) {
  constexpr UChar32 kUnassigned = 0x378;
  static const icu::UnicodeSet& known = SetOf(u"[:age=16.0:]");
  return character < kUnassigned || known.contains(character) != 0
             ? character
             : kUnassigned;
}

bool IsMark(UChar32 character) {
  // These have changed their category since.
  if (character == 0x1cf2 || character == 0x1cf3 || character == 0x111c9)
    return character != 0x111c9;
  return Unicode9().contains(character) != 0 &&
         (U_GET_GC_MASK(character) & U_GC_M_MASK) != 0;
}

bool IsPunctuation(UChar32 character) {
  return character < 0x80 ? absl::ascii_ispunct(character)
                          : (BertCategory(character) & U_GC_P_MASK) != 0;
}

std::string_view StripStart(std::string_view text) {
  for (std::string_view rest = text;
       IsSpace(static_cast<UChar32>(TakeCharacter(rest).value_or(0)));)
    text = rest;
  return text;
}

std::string_view StripEnd(std::string_view text) {
  for (auto end = static_cast<std::int32_t>(text.size()); end > 0;
       text = text.substr(0, end)) {
    UChar32 character = 0;
    U8_PREV_OR_FFFD(reinterpret_cast<const std::uint8_t*>(text.data()), 0, end,
                    character);
    if (!IsSpace(character)) break;
  }
  return text;
}

// It goes by single characters, so a sigma is never final.
std::string Lowercase(std::string_view text) {
  if (IsAscii(text)) return absl::AsciiStrToLower(text);
  std::string lower;
  ForEachCharacter(text, [&](UChar32 character, std::string_view /*bytes*/) {
    AppendCharacter(u_tolower(character), lower);
    if (character == U'İ') AppendCharacter(0x307, lower);
  });
  return lower;
}

std::string Normalized(std::string_view text, std::string_view form) {
  if (IsAscii(text)) return std::string(text);
  UErrorCode error = U_ZERO_ERROR;
  const icu::Normalizer2* const all = icu::Normalizer2::getInstance(
      nullptr, form.starts_with("NFK") ? "nfkc" : "nfc",
      form.ends_with('C') ? UNORM2_COMPOSE : UNORM2_DECOMPOSE, error);
  Check(error, form);
  std::string result;
  icu::UnicodeString units;
  icu::FilteredNormalizer2(*all, Unicode9())
      .normalize(icu::UnicodeString::fromUTF8(text), units, error)
      .toUTF8String(result);
  Check(error, form);
  return result;
}

std::string Lossy(std::string_view bytes) {
  std::string text;
  return icu::UnicodeString::fromUTF8(bytes).toUTF8String(text);
}

std::string BytesAsCharacters(std::string_view bytes) {
  std::string text;
  for (const char byte : bytes) {
    if (absl::ascii_isgraph(byte)) {
      text += byte;
    } else {
      AppendCharacter(CharacterOfByte(static_cast<unsigned char>(byte)), text);
    }
  }
  return text;
}

std::string CharactersAsBytes(std::string_view token) {
  static const auto kBytes = [] {
    std::array<int, 0x144> bytes = {};
    bytes.fill(-1);
    for (int byte = 0; byte < 256; ++byte) bytes[CharacterOfByte(byte)] = byte;
    return bytes;
  }();
  std::string bytes;
  bool is_all_bytes = true;
  ForEachCharacter(token, [&](UChar32 character, std::string_view /*bytes*/) {
    is_all_bytes = is_all_bytes && character < std::ssize(kBytes) &&
                   kBytes[character] >= 0;
    if (is_all_bytes) bytes += static_cast<char>(kBytes[character]);
  });
  return is_all_bytes ? bytes : std::string(token);
}

Pattern::Pattern(const Json& description) {
  constexpr std::size_t kMostBytes = 4096;
  if (description.contains("String")) {
    literal_ = description["String"];
    return;
  }
  const std::string expression = description.at("Regex");
  if (expression.size() > kMostBytes)
    Refuse("a regular expression is longer than the limit of ", kMostBytes,
           " bytes");
  UErrorCode error = U_ZERO_ERROR;
  // These flags give Oniguruma's lines.
  matcher_ = std::make_shared<icu::RegexMatcher>(
      icu::UnicodeString::fromUTF8(expression),
      UREGEX_MULTILINE | UREGEX_UNIX_LINES, error);
  Check(error, "the regular expression " + expression);
}

std::vector<std::string_view> Pattern::Matches(std::string_view text) const {
  std::vector<std::string_view> matches;
  if (matcher_ == nullptr) {
    for (std::size_t at = text.find(literal_);
         !literal_.empty() && at != std::string_view::npos;
         at = text.find(literal_, at + literal_.size()))
      matches.push_back(text.substr(at, literal_.size()));
    return matches;
  }
  UErrorCode error = U_ZERO_ERROR;
  // Where each UTF-16 unit starts in `text`. ICU matches those several times as
  // fast as UTF-8.
  std::vector<std::size_t> offsets;
  offsets.reserve(text.size() + 1);
  icu::UnicodeString units;
  ForEachCharacter(text, [&](UChar32 character, std::string_view bytes) {
    const UChar32 seen = AsRegexSees(character);
    offsets.insert(offsets.end(), U16_LENGTH(seen), bytes.data() - text.data());
    units.append(seen);
  });
  offsets.push_back(text.size());
  matcher_->reset(units);
  // Its unit is ten thousand steps.
  matcher_->setTimeLimit(static_cast<std::int32_t>(100 + text.size() / 50),
                         error);
  matcher_->setStackLimit(1 << 28, error);
  while (matcher_->find(error) != 0) {
    const std::size_t start = offsets.at(matcher_->start(error));
    matches.push_back(
        text.substr(start, offsets.at(matcher_->end(error)) - start));
  }
  Check(error, "the tokenizer's regular expression");
  return matches;
}

std::string Pattern::Replace(std::string_view text,
                             std::string_view replacement) const {
  std::string result;
  const char* next = text.data();
  for (const std::string_view match : Matches(text)) {
    result.append(next, match.begin()).append(replacement);
    next = match.data() + match.size();
  }
  return result.append(next, text.data() + text.size());
}

}  // namespace sconce::internal::tokenizer
