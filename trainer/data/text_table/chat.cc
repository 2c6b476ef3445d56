#include "sconce/trainer/data/text_table/chat.h"

#include <c10/util/Exception.h>

#include <algorithm>
#include <optional>

#include "sconce/base/context.h"

namespace sconce::internal::text_table {
namespace {

jinja::Template TemplateOf(const TokenizerSettings& settings) {
  constexpr char kPlain[] =
      "{{ start }}{% for m in messages %}{{ m.content }}{{ end if m.role == "
      "'assistant' else '\\n' }}{% endfor %}";
  std::optional<jinja::Template> parsed;
  InContext("the chat template", [&] {
    parsed.emplace(settings.chat_template.empty() ? kPlain
                                                  : settings.chat_template);
  });
  return *parsed;
}

void EscapeTexts(const Tokenizer& tokenizer, nlohmann::ordered_json& json) {
  if (json.is_string()) json = tokenizer.Escape(json.get<std::string>());
  if (!json.is_structured()) return;
  for (nlohmann::ordered_json& part : json) EscapeTexts(tokenizer, part);
}

std::size_t SharedStart(const TokenIds& a, const TokenIds& b) {
  return std::ranges::mismatch(a, b).in1 - a.begin();
}

}  // namespace

Chat::Chat(Tokenizer& tokenizer, absl::Time now)
    : tokenizer_(tokenizer),
      now_(now),
      template_(TemplateOf(tokenizer.settings())),
      variables_(tokenizer.settings().named_tokens) {
  const TokenizerSettings& settings = tokenizer.settings();
  variables_["tools"] = variables_["documents"] = nullptr;
  if (!settings.chat_template.empty()) return;
  TORCH_CHECK(!settings.ends.empty(),
              "the tokenizer has neither a chat template nor an end token, so "
              "no answer could end");
  variables_["end"] =
      tokenizer.Decode({settings.ends.data(), 1}, /*with_special_tokens=*/true);
  if (!settings.single.empty() && settings.single[0].id >= 0)
    variables_["start"] = tokenizer.Decode({&settings.single[0].id, 1},
                                           /*with_special_tokens=*/true);
}

Messages Chat::Escaped(const Messages& messages) const {
  constexpr std::size_t kMostMessages = 1000;
  TORCH_CHECK(!messages.empty() && messages.size() <= kMostMessages,
              "a chat must have from 1 to ", kMostMessages, " messages");
  Messages escaped = messages;
  for (Messages& message : escaped) {
    TORCH_CHECK(
        message.is_object() && message["role"].is_string() &&
            (message["content"].is_string() || message.contains("tool_calls")),
        R"(each message needs a "role" and a "content" that are text)");
    // Parquet gives each message every key, with null for those that it lacks.
    for (auto entry = message.begin(); entry != message.end();)
      entry = entry->is_null() && entry.key() != "content"
                  ? message.erase(entry)
                  : std::next(entry);
  }
  EscapeTexts(tokenizer_, escaped);
  return escaped;
}

TokenIds Chat::Tokens(const Messages& escaped, std::size_t count,
                      bool adds_prompt) const {
  nlohmann::ordered_json variables = variables_;
  variables["messages"] = Messages(
      escaped.begin(), escaped.begin() + static_cast<std::ptrdiff_t>(count));
  variables["add_generation_prompt"] = adds_prompt;
  std::string text;
  InContext("the chat template",
            [&] { text = template_.Render(variables, now_); });
  return tokenizer_.Encode(text);
}

TokenIds Chat::Prompt(const Messages& messages) const {
  return Tokens(Escaped(messages), messages.size(), /*adds_prompt=*/true);
}

// A turn starts where the whole chat departs from the prompt for it, and ends
// with the first end token.
ChatTokens Chat::Encode(const Messages& messages) const {
  const Messages escaped = Escaped(messages);
  ChatTokens chat = {
      .ids = Tokens(escaped, escaped.size(), /*adds_prompt=*/false)};
  chat.is_answer.resize(chat.ids.size());
  std::size_t end = 0;
  for (std::size_t i = 0; i < escaped.size(); ++i) {
    if (escaped[i]["role"] != "assistant") continue;
    TORCH_CHECK(i > 0,
                "the assistant's message comes first, and so answers nothing");
    const std::size_t start =
        SharedStart(Tokens(escaped, i, /*adds_prompt=*/true), chat.ids);
    const TokenIds through =
        i + 1 == escaped.size() ? chat.ids
                                : Tokens(escaped, i + 1, /*adds_prompt=*/false);
    const bool is_start_of_all =
        SharedStart(through, chat.ids) == through.size();
    const auto bound = is_start_of_all
                           ? chat.ids.begin() + std::max<std::ptrdiff_t>(
                                                    std::ssize(through), start)
                           : chat.ids.end();
    const TokenIds& ends = tokenizer_.settings().ends;
    const auto stop = std::find_first_of(
        chat.ids.begin() + static_cast<std::ptrdiff_t>(start), bound,
        ends.begin(), ends.end());
    TORCH_CHECK(start > end && (stop != bound || is_start_of_all),
                "the chat template changes earlier turns as a chat goes on, so "
                "the tokens of message ",
                i + 1, " cannot be found");
    end = stop - chat.ids.begin() + (stop == bound ? 0 : 1);
    std::fill(chat.is_answer.begin() + static_cast<std::ptrdiff_t>(start),
              chat.is_answer.begin() + static_cast<std::ptrdiff_t>(end), true);
  }
  TORCH_CHECK(
      end > 0,
      R"(no message has the role "assistant", so there is nothing to learn)");
  return chat;
}

}  // namespace sconce::internal::text_table
