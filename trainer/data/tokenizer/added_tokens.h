#ifndef SCONCE_TRAINER_DATA_TOKENIZER_ADDED_TOKENS_H_
#define SCONCE_TRAINER_DATA_TOKENIZER_ADDED_TOKENS_H_

#include <array>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "absl/functional/function_ref.h"

namespace sconce::internal::tokenizer {

// A token that is found in the text before that is cut into words.
struct AddedToken {
  std::string text;
  std::int32_t id = 0;
  bool is_whole_word = false;
  // Whether it swallows the spaces before it, and after it.
  bool strips_left = false;
  bool strips_right = false;
};

class AddedTokens {
 public:
  void Add(const AddedToken& token);

  // Returns the longest that `text` starts with, or null.
  const AddedToken* At(std::string_view text) const;

  // Passes on the tokens in `text`, and the parts between them that are not
  // empty, in order.
  void Split(std::string_view text,
             absl::FunctionRef<void(std::string_view)> on_text,
             absl::FunctionRef<void(std::int32_t)> on_token) const;

 private:
  // They go by their first byte.
  std::array<std::vector<AddedToken>, 256> tokens_;
};

}  // namespace sconce::internal::tokenizer

#endif  // SCONCE_TRAINER_DATA_TOKENIZER_ADDED_TOKENS_H_
