#include "sconce/config/parse/syntax.h"

#include <algorithm>
#include <array>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"
#include "sconce/base/utf8.h"
#include "sconce/config/schema/config_limits.h"
#include "sconce/config/schema/value.h"

namespace sconce {

absl::Status Source::Error(int line, std::string_view message) const {
  return absl::InvalidArgumentError(
      syntax == Syntax::kOverride
          ? absl::StrCat("override ", Excerpt(name), ": ", message)
          : absl::StrCat(name, ":", line, ": ", message));
}

std::string Node::Describe() const {
  if (kind == Kind::kList) return "a list";
  if (kind == Kind::kMessage) return "a message";
  if (kind == Kind::kLink) return absl::StrCat("${", Excerpt(text), "}");
  if (IsString()) return absl::StrCat("\"", Excerpt(text), "\"");
  return text.empty() ? "an empty value" : Excerpt(text);
}

Node StringOrLink(Node::Kind kind, std::string text, int line) {
  const int dollars = LeadingLinkDollars(text);
  if (dollars == 1) {
    const std::string_view path =
        std::string_view(text).substr(2, text.size() - 3);
    return {.kind = Node::Kind::kLink,
            .line = line,
            .text = std::string(absl::StripAsciiWhitespace(path))};
  }
  if (dollars > 1) text.erase(0, 1);
  return {.kind = kind, .line = line, .text = std::move(text)};
}

std::string Excerpt(std::string_view text) {
  constexpr size_t kMaxBytes = 100;
  std::string excerpt;
  while (!text.empty() && excerpt.size() < kMaxBytes) {
    std::string_view rest = text;
    internal::TakeCharacter(rest);
    const size_t size = text.size() - rest.size();
    if (size == 0 || absl::ascii_iscntrl(text.front())) {
      excerpt += absl::CHexEscape(text.substr(0, 1));
      text.remove_prefix(1);
    } else {
      excerpt += text.substr(0, size);
      text.remove_prefix(size);
    }
  }
  return text.empty() ? excerpt : excerpt + "...";
}

bool StartsWithCurlyQuote(std::string_view text) {
  constexpr std::array<std::string_view, 5> kQuotes = {
      "\u2018", "\u2019", "\u201C", "\u201D", "\u201E"};
  return std::ranges::any_of(
      kQuotes, [&](std::string_view quote) { return text.starts_with(quote); });
}

std::string TypingAdvice(std::string_view text) {
  for (size_t i = 0; i < text.size(); ++i) {
    if (StartsWithCurlyQuote(text.substr(i))) {
      return "; replace curly quotes with straight ones (\")";
    }
  }
  for (size_t i = 1; i + 1 < text.size(); ++i) {
    if (text[i] == ',' && absl::ascii_isdigit(text[i - 1]) &&
        absl::ascii_isdigit(text[i + 1])) {
      return "; a number takes a decimal point and no comma";
    }
  }
  return "";
}

std::string TooDeepMessage() {
  return absl::StrCat("messages nest deeper than the limit of ",
                      kMaxConfigDepth);
}

}  // namespace sconce
