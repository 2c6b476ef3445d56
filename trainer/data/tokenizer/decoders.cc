#include <utility>

#include "absl/strings/escaping.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/strip.h"
#include "sconce/base/utf8.h"
#include "sconce/trainer/data/tokenizer/stages.h"

namespace sconce::internal::tokenizer {
namespace {

using Tokens = std::vector<std::string>;

// `change` gets a token, and whether that is the first.
Decoder ForEachToken(
    std::function<std::string(std::string_view, bool)> change) {
  return [change = std::move(change)](Tokens& tokens) {
    for (std::string& token : tokens)
      token = change(token, &token == tokens.data());
  };
}

void JoinBytes(Tokens& tokens) {
  Tokens joined;
  std::string bytes;
  const auto flush = [&] {
    if (!IsUtf8(bytes)) joined.insert(joined.end(), bytes.size(), "\uFFFD");
    if (!bytes.empty() && IsUtf8(bytes)) joined.push_back(bytes);
    bytes.clear();
  };
  for (std::string& token : tokens) {
    std::string byte;
    if (token.size() == 6 && token.starts_with("<0x") && token.ends_with('>') &&
        absl::HexStringToBytes(token.substr(3, 2), &byte)) {
      bytes += byte;
      continue;
    }
    flush();
    joined.push_back(std::move(token));
  }
  flush();
  tokens = std::move(joined);
}

Decoder WordPiece(const Json& step) {
  return ForEachToken([prefix = step.at("prefix").get<std::string>(),
                       cleans = step.at("cleanup") == true](
                          std::string_view token, bool is_first) {
    const bool continues = is_first || absl::ConsumePrefix(&token, prefix);
    std::string text = absl::StrCat(continues ? "" : " ", token);
    if (!cleans) return text;
    for (const std::string_view mark :
         {" .", " ?", " !", " ,", " ' ", " n't", " 'm", " 's", " 've", " 're"})
      absl::StrReplaceAll({{mark, absl::StripAsciiWhitespace(mark)}}, &text);
    return text;
  });
}

Decoder Strip(const Json& step) {
  return ForEachToken([content = step.at("content").get<std::string>(),
                       start = step.at("start").get<std::uint8_t>(),
                       stop = step.at("stop").get<std::uint8_t>()](
                          std::string_view token, bool /*is_first*/) {
    for (int i = 0; i < start; ++i) absl::ConsumePrefix(&token, content);
    for (int i = 0; i < stop; ++i) absl::ConsumeSuffix(&token, content);
    return std::string(token);
  });
}

}  // namespace

Decoder MakeDecoder(const Json& step) {
  const std::string type = step.at("type");
  if (type == "ByteFallback") return JoinBytes;
  if (type == "WordPiece") return WordPiece(step);
  if (type == "Strip") return Strip(step);
  if (type == "Fuse")
    return [](Tokens& tokens) { tokens = {absl::StrJoin(tokens, "")}; };
  if (type == "ByteLevel") {
    return [](Tokens& tokens) {
      tokens = {Lossy(absl::StrJoin(
          tokens, "", [](std::string* bytes, const std::string& token) {
            *bytes += CharactersAsBytes(token);
          }))};
    };
  }
  if (type == "Metaspace") {
    return ForEachToken([mark = step.at("replacement").get<std::string>(),
                         prepends = PrependScheme(step) != "never"](
                            std::string_view token, bool is_first) {
      return absl::StrReplaceAll(token,
                                 {{mark, is_first && prepends ? "" : " "}});
    });
  }
  if (type != "Replace") Refuse("the decoder ", type, " is not supported");
  const std::string content = step.at("content");
  CheckGrowth(0, 64 * content.size());
  return ForEachToken([pattern = Pattern(step.at("pattern")), content](
                          std::string_view token, bool /*is_first*/) {
    return pattern.Replace(token, content);
  });
}

}  // namespace sconce::internal::tokenizer
