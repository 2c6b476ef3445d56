#include "sconce/trainer/data/tokenizer/added_tokens.h"

#include <algorithm>

#include "sconce/base/utf8.h"
#include "sconce/trainer/data/tokenizer/unicode.h"

namespace sconce::internal::tokenizer {
namespace {

bool StartsWithWord(std::string_view text) {
  const auto character =
      AsRegexSees(static_cast<UChar32>(TakeCharacter(text).value_or(0)));
  return u_isUAlphabetic(character) != 0 ||
         u_hasBinaryProperty(character, UCHAR_JOIN_CONTROL) != 0 ||
         (U_GET_GC_MASK(character) &
          (U_GC_M_MASK | U_GC_ND_MASK | U_GC_PC_MASK)) != 0;
}

bool EndsWithWord(std::string_view text) {
  std::size_t start = text.size();
  while (start > 0 && U8_IS_TRAIL(text[start - 1])) --start;
  return start > 0 && StartsWithWord(text.substr(start - 1));
}

}  // namespace

void AddedTokens::Add(const AddedToken& token) {
  if (!token.text.empty())
    tokens_[static_cast<unsigned char>(token.text[0])].push_back(token);
}

const AddedToken* AddedTokens::At(std::string_view text) const {
  const AddedToken* longest = nullptr;
  for (const AddedToken& token : tokens_[static_cast<unsigned char>(text[0])]) {
    if (text.starts_with(token.text) &&
        (longest == nullptr || token.text.size() > longest->text.size()))
      longest = &token;
  }
  return longest;
}

void AddedTokens::Split(std::string_view text,
                        absl::FunctionRef<void(std::string_view)> on_text,
                        absl::FunctionRef<void(std::int32_t)> on_token) const {
  std::size_t done = 0;
  for (std::size_t at = 0; at < text.size();) {
    const AddedToken* const token = At(text.substr(at));
    const std::size_t start =
        std::exchange(at, at + (token == nullptr ? 1 : token->text.size()));
    if (token == nullptr ||
        (token->is_whole_word && (EndsWithWord(text.substr(0, start)) ||
                                  StartsWithWord(text.substr(at)))))
      continue;
    const std::string_view before = text.substr(done, start - done);
    if (const std::string_view kept =
            token->strips_left ? StripEnd(before) : before;
        !kept.empty())
      on_text(kept);
    on_token(token->id);
    if (token->strips_right)
      at = text.size() - StripStart(text.substr(at)).size();
    done = at;
  }
  if (done < text.size()) on_text(text.substr(done));
}

}  // namespace sconce::internal::tokenizer
