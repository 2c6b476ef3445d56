// Unicode as Hugging Face's tokenizers see it, through ICU. Some of their
// tables are years older than ICU's, and a published model has learnt the ids
// that those give.

#ifndef SCONCE_TRAINER_DATA_TOKENIZER_UNICODE_H_
#define SCONCE_TRAINER_DATA_TOKENIZER_UNICODE_H_

#include <unicode/regex.h>
#include <unicode/uchar.h>
#include <unicode/utf8.h>

#include <cstddef>
#include <cstdint>
#include <memory>
#include <nlohmann/json.hpp>
#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

#include "absl/strings/str_cat.h"
#include "sconce/base/json_object.h"

namespace sconce::internal::tokenizer {

using Json = nlohmann::json;

template <typename... Parts>
[[noreturn]] void Refuse(const Parts&... parts) {
  throw std::runtime_error(absl::StrCat(parts...));
}

// Calls `visit(character, bytes)`. Bytes that are not UTF-8 give U+FFFD.
template <typename Visit>
void ForEachCharacter(std::string_view text, const Visit& visit) {
  for (std::size_t next = 0; next < text.size();) {
    const std::size_t start = next;
    UChar32 character = 0;
    // NOLINTNEXTLINE(bugprone-inc-dec-in-conditions): it is ICU's macro.
    U8_NEXT_OR_FFFD(text, next, text.size(), character);
    visit(character, text.substr(start, next - start));
  }
}

bool IsAscii(std::string_view text);
inline bool IsSpace(UChar32 character) {
  return u_isUWhiteSpace(character) != 0;
}
// Returns a U_GC_*_MASK: the category that BERT's normalizer and pre-tokenizer
// go by.
std::uint32_t BertCategory(UChar32 character);
bool IsPunctuation(UChar32 character);
bool IsMark(UChar32 character);
// Returns an unassigned character in place of one that is newer than their
// regular expressions.
UChar32 AsRegexSees(UChar32 character);

std::string_view StripStart(std::string_view text);
std::string_view StripEnd(std::string_view text);
std::string Lowercase(std::string_view text);
// `form` is NFC, NFD, NFKC or NFKD.
std::string Normalized(std::string_view text, std::string_view form);
// Replaces each broken sequence with one U+FFFD.
std::string Lossy(std::string_view bytes);

// GPT-2 gives each byte a printable character.
std::string BytesAsCharacters(std::string_view bytes);
// Returns `token` itself if it has another character.
std::string CharactersAsBytes(std::string_view token);

// A literal text or a regular expression.
class Pattern {
 public:
  // It is {"String": ...} or {"Regex": ...}.
  explicit Pattern(const Json& description);

  // Returns the parts of `text` that match. It throws if that takes very long.
  std::vector<std::string_view> Matches(std::string_view text) const;
  std::string Replace(std::string_view text,
                      std::string_view replacement) const;

 private:
  std::string literal_;
  std::shared_ptr<icu::RegexMatcher> matcher_;
};

}  // namespace sconce::internal::tokenizer

#endif  // SCONCE_TRAINER_DATA_TOKENIZER_UNICODE_H_
