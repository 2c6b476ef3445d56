#ifndef SCONCE_TRAINER_DATA_TEXT_TABLE_CHAT_H_
#define SCONCE_TRAINER_DATA_TEXT_TABLE_CHAT_H_

#include <nlohmann/json.hpp>
#include <string>
#include <vector>

#include "absl/time/time.h"
#include "sconce/trainer/data/jinja/template.h"
#include "sconce/trainer/data/tokenizer/tokenizer.h"

namespace sconce::internal::text_table {

// It is a list of objects, each with a "role" and a "content".
using Messages = nlohmann::ordered_json;

struct ChatTokens {
  TokenIds ids;
  // For each, whether the assistant wrote it. The token that ends its turn
  // counts.
  std::vector<bool> is_answer;
};

// Applies a tokenizer's chat template. Without one, each message is followed by
// a line break, and the assistant's by the end token. Errors are thrown.
class Chat {
 public:
  // `tokenizer` must outlive it. `now` is the date for templates that state
  // one.
  Chat(Tokenizer& tokenizer, absl::Time now);

  ChatTokens Encode(const Messages& messages) const;
  // Returns the tokens after which the assistant is to write.
  TokenIds Prompt(const Messages& messages) const;

 private:
  Messages Escaped(const Messages& messages) const;
  TokenIds Tokens(const Messages& escaped, std::size_t count,
                  bool adds_prompt) const;

  Tokenizer& tokenizer_;
  absl::Time now_;
  jinja::Template template_;
  nlohmann::ordered_json variables_;
};

}  // namespace sconce::internal::text_table

#endif  // SCONCE_TRAINER_DATA_TEXT_TABLE_CHAT_H_
