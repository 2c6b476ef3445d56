// Cuts a template into tokens, with Jinja's trim_blocks and lstrip_blocks, as
// Transformers sets them.

#ifndef SCONCE_TRAINER_DATA_JINJA_TOKENS_H_
#define SCONCE_TRAINER_DATA_JINJA_TOKENS_H_

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace sconce::internal::jinja {

struct Token {
  enum class Kind : std::uint8_t {
    kText,
    kName,
    kString,
    kNumber,
    kSymbol,
    kEnd
  };

  Kind kind = Kind::kEnd;
  // The delimiters of tags are symbols too.
  std::string text;
  int line = 0;
};

// Its methods throw for what is not there.
class Tokens {
 public:
  explicit Tokens(std::string_view source);

  const Token& Peek(std::size_t ahead = 0) const;
  Token Next();
  // These look for a name or a symbol.
  bool Sees(std::string_view text, std::size_t ahead = 0) const;
  bool Take(std::string_view text);
  void Expect(std::string_view text);
  std::string Name();

 private:
  void Add(Token::Kind kind, std::string_view text);
  void Skip(std::size_t bytes);
  // Reads up to and with `closer`, and returns whether a "-" or "+" came before
  // that, or else 0.
  char ReadTag(std::string_view closer);
  void ReadToken();
  void ReadString();

  std::string_view rest_;
  int line_ = 1;
  std::vector<Token> tokens_;
  std::size_t next_ = 0;
};

}  // namespace sconce::internal::jinja

#endif  // SCONCE_TRAINER_DATA_JINJA_TOKENS_H_
