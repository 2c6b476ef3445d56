#ifndef SCONCE_TRAINER_DATA_TOKENIZER_TOKENIZER_H_
#define SCONCE_TRAINER_DATA_TOKENIZER_TOKENIZER_H_

#include <cstdint>
#include <filesystem>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace sconce {

using TokenIds = std::vector<std::int32_t>;

// What a tokenizer says about its use.
struct TokenizerSettings {
  // One token of a template, or all of one text's.
  struct Piece {
    static constexpr std::int32_t kFirstText = -1;
    static constexpr std::int32_t kSecondText = -2;

    std::int32_t id = kFirstText;
    std::int32_t type = 0;
  };

  // They say what surrounds one text, and a pair.
  std::vector<Piece> single = {{}};
  std::vector<Piece> pair = {{}, {Piece::kSecondText, 1}};
  // One more than the largest id.
  std::int64_t size = 0;
  std::optional<std::int64_t> max_length;
  bool cuts_the_start = false;
  std::optional<std::int32_t> padding;
  std::optional<std::int32_t> unknown;
  // The tokens that end a text. The first is the one to write.
  TokenIds ends;
  // It is Jinja, and empty if there is none. It may read the texts of
  // `named_tokens`, such as "bos_token".
  std::string chat_template;
  std::map<std::string, std::string> named_tokens;
};

// A tokenizer is built from the files that a run stored or, if there are none,
// from its config or the published model's folder.
struct TokenizerSource {
  std::map<std::string, std::string> stored;
  std::filesystem::path published;
};

// Turns UTF-8 into token ids, and back. Register one with
// SCONCE_REGISTER(sconce::Tokenizer, ...), for a config that extends
// TokenizerConfig. Use it from one thread at a time. Its methods may throw.
class Tokenizer {
 public:
  using Context = TokenizerSource;

  virtual ~Tokenizer() = default;

  virtual const TokenizerSettings& settings() const = 0;

  // It adds no template. The text of a special token becomes that token, unless
  // Escape made it.
  virtual TokenIds Encode(std::string_view text) = 0;
  // Returns a form of `text` that Encode, within any other text, turns into
  // ordinary tokens alone.
  virtual std::string Escape(std::string_view text) const = 0;
  virtual std::string Decode(std::span<const std::int32_t> ids,
                             bool with_special_tokens) const = 0;

  // Returns all that it is built from, by name, for a run to store.
  virtual std::map<std::string, std::string> Files() const = 0;
};

}  // namespace sconce

#endif  // SCONCE_TRAINER_DATA_TOKENIZER_TOKENIZER_H_
