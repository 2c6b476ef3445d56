#include "sconce/config/parse/text_parser.h"

#include <algorithm>
#include <string>
#include <utility>

#include "absl/status/status.h"
#include "absl/status/status_macros.h"
#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "sconce/config/schema/config_limits.h"

namespace sconce {
namespace {

// The bytes in a leading space, of ASCII or the kinds that come with text
// pasted from a page; or 0.
size_t LeadingSpaceSize(std::string_view text) {
  if (text.empty()) return 0;
  if (absl::ascii_isascii(text[0])) return absl::ascii_isspace(text[0]) ? 1 : 0;
  for (const std::string_view space :
       {"\u00A0", "\u200B", "\u202F", "\u3000", "\uFEFF"}) {
    if (text.starts_with(space)) return space.size();
  }
  return 0;
}

class TextParser {
 public:
  TextParser(std::string_view text, const Source& source)
      : rest_(text), source_(source) {}

  absl::StatusOr<Node> File() {
    Node root = {.kind = Node::Kind::kMessage, .line = 1};
    while (!AtEnd()) ABSL_RETURN_IF_ERROR(Field(root));
    return root;
  }

  absl::StatusOr<Node> LoneValue() {
    ABSL_ASSIGN_OR_RETURN(Node value, Value());
    if (!AtEnd()) return Expected("nothing after the value");
    return value;
  }

 private:
  // Each of these three first skips spaces and comments.
  bool AtEnd() {
    while (!rest_.empty()) {
      if (rest_.front() == '#') {
        Take(rest_.find('\n'));
      } else if (const size_t size = LeadingSpaceSize(rest_)) {
        if (Take(size) == "\n" && !rest_.empty()) ++line_;
      } else {
        return false;
      }
    }
    return true;
  }
  bool AtAnyOf(std::string_view symbols) {
    return !AtEnd() && absl::StrContains(symbols, rest_.front());
  }
  bool Skip(std::string_view symbol) {
    return !AtEnd() && absl::ConsumePrefix(&rest_, symbol);
  }

  std::string_view Take(size_t size) {
    const std::string_view taken = rest_.substr(0, size);
    rest_.remove_prefix(taken.size());
    return taken;
  }

  absl::Status Expected(std::string_view what) {
    if (AtEnd()) {
      return source_.Error(
          line_, absl::StrCat("expected ", what, ", but the text ends"));
    }
    std::string advice;
    if (StartsWithCurlyQuote(rest_)) advice = TypingAdvice(rest_);
    if (rest_.starts_with("//") || rest_.starts_with("/*")) {
      advice = "; a comment starts with #";
    }
    return source_.Error(
        line_,
        absl::StrCat("expected ", what, ", not '",
                     Excerpt(rest_.substr(0, rest_.find('\n'))), "'", advice));
  }

  absl::Status Unclosed(std::string_view symbol, int line) const {
    return source_.Error(
        line, absl::StrCat("this '", symbol,
                           "' is never closed; is the text cut short?"));
  }

  std::string_view Identifier(bool dotted) {
    if (AtEnd() || absl::ascii_isdigit(rest_.front())) return {};
    const auto* const end = std::ranges::find_if_not(rest_, [&](char c) {
      return absl::ascii_isalnum(c) || c == '_' || (dotted && c == '.');
    });
    return Take(end - rest_.begin());
  }

  absl::StatusOr<std::string> Name() {
    const bool extension = Skip("[");
    const std::string_view name = Identifier(extension);
    if (name.empty()) {
      return Expected(extension ? "a component's name" : "a field's name");
    }
    if (!extension) return std::string(name);
    if (!Skip("]")) return Expected("']'");
    return absl::StrCat("[", name, "]");
  }

  absl::Status Field(Node& message) {
    const int line = line_;
    ABSL_ASSIGN_OR_RETURN(std::string name, Name());
    if (!Skip(":") && !AtAnyOf("{<[")) {
      return Expected(absl::StrCat("':' or '{' after ", Excerpt(name)));
    }
    ABSL_ASSIGN_OR_RETURN(Node value, Value());
    if (value.kind == Node::Kind::kWord) {
      const std::string advice =
          TypingAdvice(absl::StrCat(value.text, rest_.substr(0, 2)));
      if (!advice.empty()) {
        return source_.Error(line_, absl::StrCat("cannot read the value of ",
                                                 Excerpt(name), advice));
      }
    }
    value.name = std::move(name);
    value.line = line;
    message.children.push_back(std::move(value));
    if (!Skip(",")) Skip(";");
    return absl::OkStatus();
  }

  absl::StatusOr<Node> Value() { return AtAnyOf("[") ? List() : Item(""); }

  // A word ends at any of `word_ends` or, if that is empty, as text format's
  // do.
  absl::StatusOr<Node> Item(std::string_view word_ends) {
    if (AtAnyOf("{<")) return MessageValue();
    if (AtAnyOf("\"'")) return String();
    if (rest_.starts_with("${")) return Link();
    if (StartsWithCurlyQuote(rest_) || rest_.starts_with("[")) {
      return Expected("a value");
    }
    size_t size = 0;
    if (word_ends.empty()) {
      while (size < rest_.size() && LeadingSpaceSize(rest_.substr(size)) == 0 &&
             !absl::StrContains("{}[]<>,;:#\"'", rest_[size])) {
        ++size;
      }
    } else {
      size = std::min(rest_.find_first_of(word_ends), rest_.size());
    }
    if (size == 0) return Expected("a value");
    return Node{.line = line_,
                .text = std::string(absl::StripAsciiWhitespace(Take(size)))};
  }

  absl::StatusOr<Node> MessageValue() {
    Node message = {.kind = Node::Kind::kMessage, .line = line_};
    if (++depth_ > kMaxConfigDepth) {
      return source_.Error(line_, TooDeepMessage());
    }
    const std::string_view opener = Take(1);
    while (!Skip(opener == "{" ? "}" : ">")) {
      if (AtEnd()) return Unclosed(opener, message.line);
      ABSL_RETURN_IF_ERROR(Field(message));
    }
    --depth_;
    return message;
  }

  absl::StatusOr<Node> List() {
    Node list = {.kind = Node::Kind::kList, .line = line_};
    Take(1);
    const bool bare_strings = source_.syntax == Source::Syntax::kOverride;
    bool tight_comma = false;
    bool spaced_comma = false;
    while (!Skip("]")) {
      if (AtEnd()) return Unclosed("[", list.line);
      ABSL_ASSIGN_OR_RETURN(Node item, Item(bare_strings ? ",]" : ""));
      list.children.push_back(std::move(item));
      if (Skip(",")) {
        (LeadingSpaceSize(rest_) > 0 ? spaced_comma : tight_comma) = true;
      } else if (!AtEnd() && !AtAnyOf("]")) {
        return Expected("',' or ']'");
      }
    }
    list.has_uneven_commas = tight_comma && spaced_comma;
    return list;
  }

  // Joins adjacent strings.
  absl::StatusOr<Node> String() {
    const int line = line_;
    std::string text;
    while (AtAnyOf("\"'")) {
      const std::string_view quote = Take(1);
      size_t size = 0;
      while (size < rest_.size() && rest_[size] != quote.front() &&
             rest_[size] != '\n') {
        size += rest_[size] == '\\' ? 2 : 1;
      }
      const std::string_view escaped = Take(size);
      if (!absl::ConsumePrefix(&rest_, quote)) {
        return source_.Error(line_,
                             absl::StrCat("a string is not closed on its line",
                                          TypingAdvice(escaped)));
      }
      std::string part;
      if (!absl::CUnescape(escaped, &part)) {
        return source_.Error(
            line_, absl::StrCat("\"", Excerpt(escaped),
                                "\" has an unknown escape; write a backslash "
                                "as \\\\"));
      }
      text += part;
    }
    return StringOrLink(Node::Kind::kString, std::move(text), line);
  }

  absl::StatusOr<Node> Link() {
    const size_t end = rest_.find_first_of("}\n");
    if (end == std::string_view::npos || rest_[end] != '}') {
      return Unclosed("${", line_);
    }
    return StringOrLink(Node::Kind::kWord, std::string(Take(end + 1)), line_);
  }

  std::string_view rest_;
  const Source& source_;
  int line_ = 1;
  int depth_ = 0;
};

}  // namespace

absl::StatusOr<Node> ParseTextFile(std::string_view text,
                                   const Source& source) {
  return TextParser(text, source).File();
}

absl::StatusOr<Node> ParseOverrideValue(std::string_view text,
                                        bool for_string_field,
                                        const Source& source) {
  text = absl::StripAsciiWhitespace(text);
  const std::string_view openers = for_string_field ? "\"'" : "\"'[{";
  if (StartsWithCurlyQuote(text) ||
      (!text.empty() && absl::StrContains(openers, text.front()))) {
    absl::StatusOr<Node> value = TextParser(text, source).LoneValue();
    if (value.ok() || !for_string_field || StartsWithCurlyQuote(text))
      return value;
    return absl::Status(value.status().code(),
                        absl::StrCat(value.status().message(),
                                     "; put a text that starts with a "
                                     "quotation mark within the other kind"));
  }
  return StringOrLink(Node::Kind::kWord, std::string(text), 1);
}

}  // namespace sconce
