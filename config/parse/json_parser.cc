#include "sconce/config/parse/json_parser.h"

#include <algorithm>
#include <ios>
#include <map>
#include <sstream>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "nlohmann/json.hpp"
#include "sconce/config/schema/config_limits.h"

namespace sconce {
namespace {

using Json = nlohmann::json;

// The cause in "[json.exception...] parse error at line 1, column 2: syntax
// error while parsing value - CAUSE; last read: '...'".
std::string_view CauseOf(std::string_view what) {
  what = what.substr(0, what.find("; last read"));
  for (const std::string_view lead : {"] ", " - "}) {
    const size_t at = what.find(lead);
    if (at != std::string_view::npos) what.remove_prefix(at + lead.size());
  }
  return what;
}

// Builds nodes from the parser's events, taking lines from the stream's place.
class NodeBuilder final : public nlohmann::json_sax<Json> {
 public:
  NodeBuilder(std::string_view text, const Source& source)
      : text_(text), source_(source), stream_(std::string(text)) {}

  absl::StatusOr<Node> Build() {
    Json::sax_parse(stream_, this, Json::input_format_t::json, /*strict=*/true,
                    /*ignore_comments=*/true);
    if (!error_.ok()) return error_;
    return std::move(root_);
  }

  bool null() override { return Word("null"); }
  bool boolean(bool value) override { return Word(value ? "true" : "false"); }
  bool number_integer(number_integer_t value) override {
    return Word(absl::StrCat(value));
  }
  bool number_unsigned(number_unsigned_t value) override {
    return Word(absl::StrCat(value));
  }
  bool number_float(number_float_t /*value*/, const string_t& text) override {
    return Word(text);
  }
  bool string(string_t& text) override {
    return Add(StringOrLink(Node::Kind::kJsonString, text, Line()));
  }
  bool binary(binary_t& /*bytes*/) override { return Fail("is not JSON text"); }

  bool start_object(size_t /*size*/) override {
    if (depth_++ > kMaxConfigDepth) return Fail(TooDeepMessage());
    open_.push_back({.node = {.kind = Node::Kind::kMessage, .line = Line()}});
    return true;
  }
  bool key(string_t& name) override {
    Open& object = open_.back();
    object.key = name;
    const auto [first, added] = object.key_lines.emplace(name, Line());
    return added || Fail(absl::StrCat(Excerpt(name), " is already set on line ",
                                      first->second));
  }
  bool end_object() override {
    --depth_;
    return Close();
  }

  bool start_array(size_t /*size*/) override {
    if (open_.empty()) return NotAnObject();
    if (open_.back().node.kind == Node::Kind::kList) {
      return Fail("a list cannot hold a list");
    }
    open_.push_back({.node = {.kind = Node::Kind::kList, .line = Line()}});
    return true;
  }
  bool end_array() override { return Close(); }

  bool parse_error(size_t /*position*/, const std::string& token,
                   const Json::exception& error) override {
    const int line = Line();
    const std::string_view cause = CauseOf(error.what());
    const size_t start = std::max<size_t>(counted_, 2) - 2;
    std::string advice = TypingAdvice(text_.substr(start, 5));
    if (absl::StrContains(cause, "unexpected number")) {
      advice = TypingAdvice(token);
      if (advice.empty()) advice = "; does a number have a decimal comma?";
    } else if (absl::StrContains(cause, "unexpected '}'") ||
               absl::StrContains(cause, "unexpected ']'")) {
      advice = "; is there a comma too many before it?";
    } else if (absl::StrContains(cause, "invalid literal") && advice.empty()) {
      advice = absl::StrCat(" in '", Excerpt(CurrentLine()), "'");
    }
    error_ = source_.Error(
        line, absl::StrCat("not valid JSON: ", Excerpt(cause), advice));
    return false;
  }

 private:
  // An object or array that has not ended.
  struct Open {
    Node node;
    std::string key;
    std::map<std::string, int> key_lines;
  };

  // Leaves out the last character read, which may be a look past a number.
  int Line() {
    const auto read = static_cast<size_t>(
        stream_.rdbuf()->pubseekoff(0, std::ios::cur, std::ios::in));
    for (; counted_ + 1 < read; ++counted_) {
      if (text_[counted_] != '\n') continue;
      ++line_;
      line_start_ = counted_ + 1;
    }
    return line_;
  }

  std::string_view CurrentLine() const {
    const std::string_view rest = text_.substr(line_start_);
    return absl::StripAsciiWhitespace(rest.substr(0, rest.find('\n')));
  }

  bool Fail(std::string_view message) {
    error_ = source_.Error(Line(), message);
    return false;
  }
  bool NotAnObject() { return Fail("a JSON config is one object, {...}"); }

  bool Word(std::string text) {
    return Add({.line = Line(), .text = std::move(text)});
  }

  bool Close() {
    Node node = std::move(open_.back().node);
    open_.pop_back();
    if (!open_.empty()) return Add(std::move(node));
    root_ = std::move(node);
    return true;
  }

  bool Add(Node node) {
    if (open_.empty()) return NotAnObject();
    Open& parent = open_.back();
    if (parent.node.kind == Node::Kind::kMessage) {
      node.name = parent.key;
      node.line = parent.key_lines[parent.key];
    }
    parent.node.children.push_back(std::move(node));
    return true;
  }

  std::string_view text_;
  const Source& source_;
  std::istringstream stream_;
  size_t counted_ = 0;
  size_t line_start_ = 0;
  int line_ = 1;
  int depth_ = 0;
  std::vector<Open> open_;
  Node root_;
  absl::Status error_;
};

}  // namespace

bool LooksLikeJson(std::string_view text) {
  return absl::StripLeadingAsciiWhitespace(text).starts_with('{');
}

absl::StatusOr<Node> ParseJsonFile(std::string_view text,
                                   const Source& source) {
  if (absl::StripAsciiWhitespace(text).empty()) {
    return source.Error(1, "is empty; a JSON config is one object, {...}");
  }
  return NodeBuilder(text, source).Build();
}

}  // namespace sconce
