#include "sconce/trainer/data/table/values/words.h"

#include <unicode/normalizer2.h>
#include <unicode/uchar.h>
#include <unicode/unistr.h>
#include <unicode/utf8.h>

#include <algorithm>
#include <new>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"

namespace sconce::internal {
namespace {

bool IsAscii(std::string_view text) {
  return std::ranges::all_of(text, absl::ascii_isascii);
}

std::string Normalized(const icu::UnicodeString& text,
                       const icu::Normalizer2* (*form)(UErrorCode&)) {
  UErrorCode code = U_ZERO_ERROR;
  const icu::Normalizer2* const normalizer = form(code);
  if (normalizer == nullptr) throw std::bad_alloc();
  std::string result;
  normalizer->normalize(text, code).toUTF8String(result);
  return result;
}

std::string ComposedWithPlainSpaces(std::string_view text) {
  icu::UnicodeString wide = icu::UnicodeString::fromUTF8(text);
  for (std::int32_t i = 0; i < wide.length(); ++i) {
    if (u_isUWhiteSpace(wide[i]) || wide[i] == u'\uFEFF' ||
        wide[i] == u'\u200B') {
      wide.setCharAt(i, u' ');
    }
  }
  return Normalized(wide, icu::Normalizer2::getNFCInstance);
}

}  // namespace

std::string Tidy(std::string_view text) {
  std::string tidy =
      IsAscii(text) ? std::string(text) : ComposedWithPlainSpaces(text);
  std::ranges::replace_if(tidy, absl::ascii_iscntrl, ' ');
  absl::RemoveExtraAsciiWhitespace(&tidy);
  return tidy;
}

std::string Fold(std::string_view text) {
  if (IsAscii(text)) return absl::AsciiStrToLower(Tidy(text));
  return Tidy(Normalized(icu::UnicodeString::fromUTF8(text),
                         icu::Normalizer2::getNFKCCasefoldInstance));
}

std::string NameKey(std::string_view name) {
  std::string key = Fold(name);
  std::erase_if(key, [](char c) { return c == ' ' || c == '_'; });
  return key;
}

std::vector<std::string> WordsOf(std::string_view name) {
  std::vector<std::string> words;
  char before = ' ';
  for (const char c : name) {
    if (absl::ascii_isalnum(c)) {
      if (!absl::ascii_isalnum(before) ||
          (absl::ascii_islower(before) && absl::ascii_isupper(c))) {
        words.emplace_back();
      }
      words.back() += absl::ascii_tolower(c);
    }
    before = c;
  }
  return words;
}

bool NamesIdentifiers(std::string_view name) {
  const std::vector<std::string> words = WordsOf(name);
  return !words.empty() &&
         IsOneOf(words.back(), {"id", "uuid", "guid", "key", "identifier"});
}

bool IsOneOf(std::string_view word,
             std::initializer_list<std::string_view> words) {
  return std::ranges::any_of(words, [&](std::string_view other) {
    return word.size() == other.size() && absl::EqualsIgnoreCase(word, other);
  });
}

std::string Quoted(std::string_view text) {
  std::size_t size = std::min<std::size_t>(text.size(), 60);
  while (size > 0 && size < text.size() && U8_IS_TRAIL(text[size])) --size;
  return absl::StrCat("\"", Tidy(text.substr(0, size)),
                      size < text.size() ? "...\"" : "\"");
}

std::string QuotedList(const std::vector<std::string>& texts) {
  constexpr std::size_t kMostShown = 10;
  std::string list;
  for (std::size_t i = 0; i < std::min(texts.size(), kMostShown); ++i)
    absl::StrAppend(&list, i == 0 ? "" : ", ", Quoted(texts[i]));
  if (texts.size() <= kMostShown) return list;
  return absl::StrCat(list, " and ", texts.size() - kMostShown, " more");
}

std::string Counted(std::int64_t count, std::string_view noun) {
  return absl::StrCat(count, " ", noun, count == 1 ? "" : "s");
}

}  // namespace sconce::internal
