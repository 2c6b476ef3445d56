// Turns texts into samples, and counts those that it cuts. Errors are thrown.

#ifndef SCONCE_TRAINER_DATA_TEXT_TABLE_ENCODER_H_
#define SCONCE_TRAINER_DATA_TEXT_TABLE_ENCODER_H_

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "sconce/trainer/data/fitted_data.h"
#include "sconce/trainer/data/text_table/chat.h"
#include "sconce/trainer/data/text_table/text_table.pb.h"
#include "sconce/trainer/data/tokenizer/tokenizer.h"

namespace sconce::internal::text_table {

inline constexpr std::int32_t kIgnored = -100;

struct Sample {
  TokenIds ids;
  // It is empty for one text.
  TokenIds types;
  // It has a target for each token, or for an encoder and a decoder the
  // answer's tokens.
  TokenIds targets;
  // The class or the quantity.
  double label = 0;
  // The position of each word's first token, or -1 if it has none, with that
  // word.
  std::vector<std::pair<std::int64_t, std::string>> words;
  // Where it is in the files.
  std::string place;
  bool is_cut = false;
  bool lost_answer = false;
};

class Encoder {
 public:
  // It follows what a run stored in `fitted`, if that is not null and has a
  // tokenizer, or else the config and the `published` folder.
  Encoder(const TextTableConfig& config, const FittedData* fitted,
          const std::filesystem::path& published);

  TensorFile Stored() const;
  Tokenizer& tokenizer() const { return *tokenizer_; }
  std::int64_t max_length() const { return max_length_; }
  bool has_decoder() const { return has_decoder_; }

  // They are cut as Transformers cuts, from the longer.
  Sample Texts(const std::string& text,
               const std::optional<std::string>& pair = std::nullopt);
  Sample Words(const std::vector<std::string>& words);
  // A long document gives several samples, and none of it is lost.
  std::vector<Sample> Document(const std::string& text);
  Sample Conversation(const Messages& messages);

  // These give what a model is to go on from, and never cut it.
  Sample Start(const std::string& text);
  Sample Prompt(const Messages& messages);

 private:
  Sample Framed(TokenIds first, const std::optional<TokenIds>& second,
                std::int64_t most) const;
  Chat& chat();

  std::shared_ptr<Tokenizer> tokenizer_;
  std::int64_t max_length_ = 512;
  bool has_decoder_ = false;
  // A run keeps the day on which it began, since a template may state it.
  absl::Time date_;
  std::optional<Chat> chat_;
};

}  // namespace sconce::internal::text_table

#endif  // SCONCE_TRAINER_DATA_TEXT_TABLE_ENCODER_H_
