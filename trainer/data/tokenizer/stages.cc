#include "sconce/trainer/data/tokenizer/stages.h"

#include <algorithm>

namespace sconce::internal::tokenizer {
namespace {

using Piece = TokenizerSettings::Piece;

std::int32_t IdIn(const Json& number) {
  if (!number.is_number_unsigned() || number >= kMostTokens)
    Refuse("a template has a bad token id");
  return number;
}

std::vector<Piece> TemplateOf(const Json& step, const char* key) {
  std::vector<Piece> pieces;
  for (const Json& item : step.at(key)) {
    const bool is_text = item.contains("Sequence");
    const Json& part = item.at(is_text ? "Sequence" : "SpecialToken");
    const std::int32_t type = IdIn(part.at("type_id"));
    if (is_text) {
      pieces.push_back(
          {part.at("id") == "A" ? Piece::kFirstText : Piece::kSecondText,
           type});
      continue;
    }
    for (const Json& id : step.at("special_tokens")
                              .at(part.at("id").get<std::string>())
                              .at("ids"))
      pieces.push_back({IdIn(id), type});
    if (pieces.size() > 64)
      Refuse("a template has more than the limit of 64 tokens");
  }
  return pieces;
}

}  // namespace

std::vector<const Json*> StepsOf(const Json& stage, const char* key) {
  constexpr std::size_t kMostSteps = 64;
  if (stage.is_null()) return {};
  if (stage.at("type") != "Sequence") return {&stage};
  std::vector<const Json*> steps;
  for (const Json& inner : stage.at(key)) {
    std::ranges::copy(StepsOf(inner, key), std::back_inserter(steps));
    if (steps.size() > kMostSteps)
      Refuse("has more than the limit of ", kMostSteps, " ", key);
  }
  return steps;
}

void CheckGrowth(std::size_t before, std::size_t after) {
  if (after > 64 * before + 4096)
    Refuse("the tokenizer makes a text more than 64 times as long");
}

void ReadTemplates(const Json& step, TokenizerSettings& settings) {
  const std::string type = step.at("type");
  if (type == "TemplateProcessing") {
    settings.single = TemplateOf(step, "single");
    settings.pair = TemplateOf(step, "pair");
  } else if (type == "BertProcessing" || type == "RobertaProcessing") {
    const std::int32_t separator = IdIn(step.at("sep").at(1));
    const std::int32_t second = type == "BertProcessing" ? 1 : 0;
    settings.pair =
        settings.single = {{IdIn(step.at("cls").at(1))}, {}, {separator}};
    if (second == 0) settings.pair.push_back({separator});
    settings.pair.insert(settings.pair.end(),
                         {{Piece::kSecondText, second}, {separator, second}});
  } else if (type != "ByteLevel") {
    Refuse("the post_processor ", type, " is not supported");
  }
}

}  // namespace sconce::internal::tokenizer
