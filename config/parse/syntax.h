// The parsers turn a config into nodes, before its proto gives them a meaning.

#ifndef SCONCE_CONFIG_PARSE_SYNTAX_H_
#define SCONCE_CONFIG_PARSE_SYNTAX_H_

#include <cstdint>
#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/status.h"

namespace sconce {

// A source is a file, an embedded text or an override.
struct Source {
  enum class Syntax : std::uint8_t { kText, kJson, kOverride };

  // Returns the error "NAME:LINE: MESSAGE", or "override NAME: MESSAGE".
  absl::Status Error(int line, std::string_view message) const;

  std::string name;
  // Its relative paths start here.
  std::filesystem::path folder;
  Syntax syntax = Syntax::kText;
};

struct Node {
  enum class Kind : std::uint8_t {
    kWord,        // Unquoted: a number, a name, true or null.
    kString,      // With its escapes undone.
    kJsonString,  // The same, but it may also hold a number or Base64.
    kLink,        // `text` is the path that it leads to.
    kList,
    kMessage,
    kUnparsed,  // An override's value, whose syntax depends on its field.
  };

  bool IsString() const {
    return kind == Kind::kString || kind == Kind::kJsonString;
  }
  bool IsScalar() const { return kind == Kind::kWord || IsString(); }
  bool IsNull() const { return kind == Kind::kWord && text == "null"; }

  // Returns text for an error, such as `1.5`, `"abc"` or `a list`.
  std::string Describe() const;

  Kind kind = Kind::kWord;
  int line = 0;
  // In a message, this is the field's name as written.
  std::string name;
  std::string text;
  std::vector<Node> children;
  // It is set if a list has both "1,2" and "1, 2", as decimal commas give.
  bool has_uneven_commas = false;
};

// Returns a node of `kind` that holds `text`, or a link if `text` is "${path}".
Node StringOrLink(Node::Kind kind, std::string text, int line);

// Returns a user's text, short and on one line, for errors.
std::string Excerpt(std::string_view text);

bool StartsWithCurlyQuote(std::string_view text);

// Returns "; " and advice for a curly quote or a decimal comma, or else "".
std::string TypingAdvice(std::string_view text);

// Returns what to say of nesting past the limit.
std::string TooDeepMessage();

}  // namespace sconce

#endif  // SCONCE_CONFIG_PARSE_SYNTAX_H_
