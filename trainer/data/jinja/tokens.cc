#include "sconce/trainer/data/jinja/tokens.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/match.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/strip.h"
#include "sconce/trainer/data/jinja/value.h"

namespace sconce::internal::jinja {
namespace {

using Kind = Token::Kind;

std::size_t FindTag(std::string_view text) {
  return std::ranges::adjacent_find(text,
                                    [](char a, char b) {
                                      return a == '{' &&
                                             (b == '{' || b == '%' || b == '#');
                                    }) -
         text.begin();
}

// Drops the blanks between a line's start and a block.
std::string_view BeforeBlock(std::string_view text, bool starts_line) {
  const std::size_t end = text.find_last_not_of(" \t") + 1;
  const bool is_alone = end == 0 ? starts_line : text[end - 1] == '\n';
  return is_alone ? text.substr(0, end) : text;
}

// Returns the - or + after a tag's opener, or 0.
char MarkOf(std::string_view tag) {
  return tag.size() > 2 && (tag[2] == '-' || tag[2] == '+') ? tag[2] : '\0';
}

}  // namespace

Tokens::Tokens(std::string_view source) {
  const std::string lines =
      absl::StrReplaceAll(source, {{"\r\n", "\n"}, {"\r", "\n"}});
  rest_ = absl::StripSuffix(lines, "\n");
  while (!rest_.empty()) {
    const bool starts_line = rest_.data() == lines.data() ||
                             lines[rest_.data() - lines.data() - 1] == '\n';
    std::string_view text = rest_.substr(0, FindTag(rest_));
    Skip(text.size());
    const std::string_view opener = rest_.substr(0, 2);
    const char before = MarkOf(rest_);
    if (before == '-') text = absl::StripTrailingAsciiWhitespace(text);
    if (before == 0 && !opener.empty() && opener != "{{")
      text = BeforeBlock(text, starts_line);
    if (!text.empty()) Add(Kind::kText, text);
    if (opener.empty()) break;
    Skip(before == 0 ? 2 : 3);
    if (opener != "{#") Add(Kind::kSymbol, opener);
    const char after =
        ReadTag(opener == "{{" ? "}}" : absl::StrCat(opener.substr(1), "}"));
    if (after == '-')
      Skip(rest_.size() - absl::StripLeadingAsciiWhitespace(rest_).size());
    if (after == 0 && opener != "{{" && rest_.starts_with('\n')) Skip(1);
  }
  rest_ = {};
  Add(Kind::kEnd, "its end");
}

char Tokens::ReadTag(std::string_view closer) {
  const bool is_comment = closer == "#}";
  for (int braces = 0;;) {
    Skip(rest_.size() - absl::StripLeadingAsciiWhitespace(rest_).size());
    if (rest_.empty()) Fail("line ", line_, ": ", closer, " is missing");
    const std::size_t marks = rest_[0] == '-' || rest_[0] == '+' ? 1 : 0;
    if (braces == 0 && rest_.substr(marks).starts_with(closer)) {
      const char mark = marks == 0 ? '\0' : rest_[0];
      Skip(marks + 2);
      if (!is_comment) Add(Kind::kSymbol, closer);
      return mark;
    }
    if (is_comment) {
      Skip(1);
      continue;
    }
    braces += (rest_[0] == '{' ? 1 : 0) - (rest_[0] == '}' ? 1 : 0);
    ReadToken();
  }
}

void Tokens::ReadToken() {
  const auto span = [&](std::size_t from, auto is_part) {
    return std::find_if_not(rest_.begin() + from, rest_.end(), is_part) -
           rest_.begin();
  };
  if (rest_[0] == '"' || rest_[0] == '\'') {
    ReadString();
    return;
  }
  Kind kind = Kind::kSymbol;
  std::size_t size = 1;
  if (absl::ascii_isdigit(rest_[0])) {
    kind = Kind::kNumber;
    size = span(0, absl::ascii_isdigit);
    if (size + 1 < rest_.size() && rest_[size] == '.' &&
        absl::ascii_isdigit(rest_[size + 1]))
      size = span(size + 1, absl::ascii_isdigit);
  } else if (absl::ascii_isalpha(rest_[0]) || rest_[0] == '_') {
    kind = Kind::kName;
    size = span(0, [](char c) { return absl::ascii_isalnum(c) || c == '_'; });
  }
  for (const std::string_view pair : {"==", "!=", "<=", ">=", "//"})
    size += rest_.starts_with(pair) ? 1 : 0;
  Add(kind, rest_.substr(0, size));
  Skip(size);
}

void Tokens::ReadString() {
  std::string escaped;
  std::size_t end = 1;
  for (; end < rest_.size() && rest_[end] != rest_[0]; ++end) {
    escaped += rest_[end];
    if (rest_[end] != '\\') continue;
    ++end;
    if (end == rest_.size()) break;
    // Python keeps a backslash that starts no escape.
    if (!absl::StrContains("\\'\"abfnrtvuUx01234567", rest_[end]))
      escaped += '\\';
    escaped += rest_[end] == 'x' ? "u00" : rest_.substr(end, 1);
  }
  std::string text;
  if (end >= rest_.size() || !absl::CUnescape(escaped, &text))
    Fail("line ", line_, ": a string is not closed, or has a bad escape");
  Add(Kind::kString, text);
  Skip(end + 1);
}

void Tokens::Add(Kind kind, std::string_view text) {
  tokens_.push_back({kind, std::string(text), line_});
}

void Tokens::Skip(std::size_t bytes) {
  line_ += static_cast<int>(std::ranges::count(rest_.substr(0, bytes), '\n'));
  rest_.remove_prefix(bytes);
}

const Token& Tokens::Peek(std::size_t ahead) const {
  return tokens_[std::min(next_ + ahead, tokens_.size() - 1)];
}

Token Tokens::Next() {
  if (Peek().kind == Kind::kEnd) Fail("it ends within a block");
  return tokens_[next_++];
}

bool Tokens::Sees(std::string_view text, std::size_t ahead) const {
  return (Peek(ahead).kind == Kind::kName ||
          Peek(ahead).kind == Kind::kSymbol) &&
         Peek(ahead).text == text;
}

bool Tokens::Take(std::string_view text) {
  if (!Sees(text)) return false;
  ++next_;
  return true;
}

void Tokens::Expect(std::string_view text) {
  if (!Take(text))
    Fail("line ", Peek().line, ": ", text, " is expected before ",
         Peek().text.substr(0, 40));
}

std::string Tokens::Name() {
  if (Peek().kind != Kind::kName)
    Fail("line ", Peek().line, ": a name is expected before ",
         Peek().text.substr(0, 40));
  return Next().text;
}

}  // namespace sconce::internal::jinja
