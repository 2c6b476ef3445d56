#include <unicode/brkiter.h>
#include <unicode/utext.h>

#include <cstring>
#include <memory>
#include <optional>

#include "absl/strings/escaping.h"
#include "sconce/trainer/data/tokenizer/stages.h"

namespace sconce::internal::tokenizer {
namespace {

bool IsChinese(UChar32 c) {
  return (c >= 0x4e00 && c <= 0x9fff) || (c >= 0x3400 && c <= 0x4dbf) ||
         (c >= 0xf900 && c <= 0xfaff) || (c >= 0x20000 && c <= 0x2a6df) ||
         (c >= 0x2a700 && c <= 0x2b81f) || (c >= 0x2b920 && c <= 0x2ceaf) ||
         (c >= 0x2f800 && c <= 0x2fa1f);
}

std::string Without(std::string_view text, bool (*goes)(UChar32)) {
  if (IsAscii(text)) return std::string(text);
  std::string rest;
  ForEachCharacter(text, [&](UChar32 character, std::string_view bytes) {
    if (!goes(character)) rest += bytes;
  });
  return rest;
}

Normalizer Bert(const Json& step) {
  const bool lowers = ValueOr(step, "lowercase", true);
  return [lowers, cleans = ValueOr(step, "clean_text", true),
          parts_chinese = ValueOr(step, "handle_chinese_chars", true),
          strips =
              ValueOr(step, "strip_accents", lowers)](std::string_view given) {
    std::string text;
    ForEachCharacter(given, [&](UChar32 c, std::string_view bytes) {
      if (c >= ' ' && c < 0x7f) {
        text += bytes[0];
        return;
      }
      const bool is_control =
          c == 0xfffd ||
          (BertCategory(c) & (U_GC_CC_MASK | U_GC_CF_MASK | U_GC_CO_MASK)) != 0;
      if (cleans && is_control && c != '\t' && c != '\n' && c != '\r') return;
      const std::string_view space = parts_chinese && IsChinese(c) ? " " : "";
      absl::StrAppend(&text, space, cleans && IsSpace(c) ? " " : bytes, space);
    });
    if (strips)
      text = Without(Normalized(text, "NFD"),
                     [](UChar32 c) { return BertCategory(c) == U_GC_MN_MASK; });
    return lowers ? Lowercase(text) : text;
  };
}

// SentencePiece's table of replacements, which is a double-array trie.
// libsentencepiece takes the longest match at each place, whereas
// tokenizer.json means the shortest within a short grapheme, so that library
// would give other ids.
class Precompiled {
 public:
  explicit Precompiled(const std::string& base64) {
    std::uint32_t bytes = 0;
    if (!absl::Base64Unescape(base64, &texts_) || texts_.size() < 8)
      Refuse("its precompiled_charsmap is damaged");
    std::memcpy(&bytes, texts_.data(), 4);
    if (bytes < 4 || bytes > texts_.size() - 4)
      Refuse("its precompiled_charsmap is damaged");
    units_.resize(bytes / 4);
    std::memcpy(units_.data(), &texts_[4], units_.size() * 4);
    texts_.erase(0, 4 + bytes);
    UErrorCode error = U_ZERO_ERROR;
    graphemes_.reset(icu::BreakIterator::createCharacterInstance(
        icu::Locale::getRoot(), error));
    if (graphemes_ == nullptr) Refuse("ICU lacks its data");
  }

  std::string operator()(std::string_view text) const {
    std::string result;
    const auto by_character = [&](std::string_view part) {
      ForEachCharacter(part,
                       [&](UChar32 /*character*/, std::string_view bytes) {
                         result += Find(bytes).value_or(bytes);
                       });
      CheckGrowth(text.size(), result.size());
    };
    if (IsAscii(text) && text.find('\r') == std::string_view::npos) {
      by_character(text);
      return result;
    }
    UErrorCode error = U_ZERO_ERROR;
    const icu::LocalUTextPointer source(utext_openUTF8(
        nullptr, std::to_address(text.begin()), std::ssize(text), &error));
    graphemes_->setText(source.getAlias(), error);
    for (std::int32_t start = 0, end = graphemes_->next();
         end != icu::BreakIterator::DONE;
         start = std::exchange(end, graphemes_->next())) {
      const std::string_view grapheme = text.substr(start, end - start);
      if (const auto whole =
              grapheme.size() < 6 ? Find(grapheme) : std::nullopt) {
        result += *whole;
      } else {
        by_character(grapheme);
      }
    }
    return result;
  }

 private:
  std::optional<std::string_view> Find(std::string_view key) const {
    const auto offset = [](std::uint32_t unit) {
      return (unit >> 10) << ((unit & 0x200) >> 6);
    };
    std::uint32_t node = offset(units_[0]);
    for (const unsigned char byte : key) {
      node ^= byte;
      if (byte == 0 || (units_.at(node) & 0x800000ff) != byte) break;
      const std::uint32_t unit = units_[node];
      node ^= offset(unit);
      if ((unit & 0x100) != 0) return &texts_.at(units_.at(node) & 0x7fffffff);
    }
    return std::nullopt;
  }

  std::vector<std::uint32_t> units_;
  // Each ends in a zero byte.
  std::string texts_;
  std::shared_ptr<icu::BreakIterator> graphemes_;
};

}  // namespace

Normalizer MakeNormalizer(const Json& step) {
  const std::string type = step.at("type");
  if (type == "BertNormalizer") return Bert(step);
  if (type == "Precompiled")
    return Precompiled(step.at("precompiled_charsmap").get<std::string>());
  if (type == "Lowercase") return Lowercase;
  if (type == "NFC" || type == "NFD" || type == "NFKC" || type == "NFKD")
    return [type](std::string_view text) { return Normalized(text, type); };
  if (type == "StripAccents")
    return [](std::string_view text) { return Without(text, IsMark); };
  if (type == "Strip") {
    return [left = step.at("strip_left") == true,
            right = step.at("strip_right") == true](std::string_view text) {
      if (left) text = StripStart(text);
      return std::string(right ? StripEnd(text) : text);
    };
  }
  if (type == "Prepend") {
    return [prefix =
                step.at("prepend").get<std::string>()](std::string_view text) {
      return text.empty() ? "" : absl::StrCat(prefix, text);
    };
  }
  if (type != "Replace") Refuse("the normalizer ", type, " is not supported");
  const std::string content = step.at("content");
  CheckGrowth(0, 64 * content.size());
  return [pattern = Pattern(step.at("pattern")), content](
             std::string_view text) { return pattern.Replace(text, content); };
}

}  // namespace sconce::internal::tokenizer
