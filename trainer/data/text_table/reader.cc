#include "sconce/trainer/data/text_table/reader.h"

#include <algorithm>

#include "absl/strings/match.h"
#include "absl/strings/str_split.h"
#include "sconce/base/context.h"
#include "sconce/base/logging.h"
#include "sconce/base/utf8.h"
#include "sconce/trainer/data/hash.h"
#include "sconce/trainer/data/table/values/words.h"
#include "sconce/trainer/data/text/prompts.h"
#include "sconce/trainer/data/text_table/rows.h"

namespace sconce::internal::text_table {
namespace {

// The cells of a row are in this order.
enum : std::uint8_t {
  kText,
  kPair,
  kUser,
  kSystem,
  kMessages,
  kTarget,
  kAssistant,
  kGroup
};
using Cells = std::vector<Cell>;

std::vector<Column> InputColumns(const TextTableConfig& config) {
  return {{"text", config.text()},
          {"text_pair", config.text_pair()},
          {"user", config.user()},
          {"system", config.system()},
          {"messages", config.messages()}};
}

bool IsPlainFile(const TextTableConfig& config) {
  return config.text().empty() && config.user().empty() &&
         config.messages().empty() &&
         (absl::EndsWithIgnoreCase(config.path(), ".txt") ||
          absl::EndsWithIgnoreCase(config.path(), ".md"));
}

std::vector<std::string> Strings(const Cell& cell) {
  std::vector<std::string> strings;
  for (const auto& item : cell.List()) {
    TORCH_CHECK(item.is_string() || item.is_number(), "data.", cell.field,
                " needs a list of words or numbers");
    strings.push_back(item.is_string() ? item.get<std::string>() : item.dump());
  }
  return strings;
}

Messages MessagesIn(const TextTableConfig& config, const Cells& cells) {
  if (!config.messages().empty()) return cells[kMessages].List();
  Messages messages = Messages::array();
  if (!cells[kSystem].Text().empty())
    messages.push_back(
        {{"role", "system"}, {"content", cells[kSystem].content}});
  messages.push_back({{"role", "user"}, {"content", cells[kUser].Text()}});
  return messages;
}

std::optional<std::string> PairIn(const TextTableConfig& config,
                                  const Cells& cells) {
  return config.text_pair().empty() ? std::nullopt
                                    : std::optional(cells[kPair].Text());
}

std::uint64_t HashOf(const TokenIds& ids) {
  return Hash(std::string_view(reinterpret_cast<const char*>(ids.data()),
                               ids.size() * sizeof(ids[0])));
}

// It counts rows of one kind, for a warning.
struct Tally {
  void Add(const std::string& place) {
    if (count++ == 0) first = place;
  }
  void Warn(const std::string& path, std::string_view what) const {
    LOG_IF(WARNING, count > 0) << path << ": " << Counted(count, "sample")
                               << " " << what << ", first at " << first;
  }

  std::int64_t count = 0;
  std::string first;
};

void WarnOfCuts(const std::string& path, const std::vector<Sample>& samples,
                std::int64_t max_length) {
  Tally cut;
  Tally lost;
  for (const Sample& sample : samples) {
    if (sample.is_cut) (sample.lost_answer ? lost : cut).Add(sample.place);
  }
  cut.Warn(path,
           absl::StrCat("cut to ", max_length, " tokens (data.max_length)"));
  lost.Warn(
      path,
      absl::StrCat("cut to ", max_length,
                   " tokens (data.max_length), losing the end of an answer"));
}

class TrainingReader {
 public:
  TrainingReader(const TextTableConfig& config, Encoder& encoder)
      : config_(config), encoder_(encoder) {}

  TrainingRows Read(const std::string& path, const std::string& group) && {
    if (IsPlainFile(config_)) {
      for (Sample& window : encoder_.Document(
               OrThrow(ReadText(path, config_.encoding(), nullptr))))
        Add(std::move(window),
            absl::StrCat("window ", rows_.samples.size() + 1));
    } else {
      std::vector<Column> columns = InputColumns(config_);
      columns.insert(columns.end(), {{"target", config_.target()},
                                     {"assistant", config_.assistant()},
                                     {"split_by_group", group}});
      ForEachRow(
          config_, path, columns,
          [&](const Cells& cells, const std::string& place) {
            AddRow(cells, place);
            // The windows of a document stay in one split.
            if (!group.empty() || TaskOf(config_) == Task::kDocuments)
              rows_.identities.groups.resize(
                  rows_.samples.size(),
                  Hash(Fold(cells[group.empty() ? kText : kGroup].content)));
          });
    }
    empty_.Warn(path, "left out for an empty target or answer");
    answerless_.Warn(
        path, absl::StrCat("left out, since no answer starts within ",
                           encoder_.max_length(), " tokens (data.max_length)"));
    WarnOfCuts(path, rows_.samples, encoder_.max_length());
    TORCH_CHECK(!rows_.samples.empty(), "has no rows to use");
    return std::move(rows_);
  }

 private:
  void AddRow(const Cells& cells, const std::string& place) {
    const Task task = TaskOf(config_);
    if (task == Task::kDocuments) {
      for (Sample& window : encoder_.Document(cells[kText].Text()))
        Add(std::move(window), place);
    } else if (config_.messages().empty() &&
               Tidy(cells[task == Task::kChat ? kAssistant : kTarget].content)
                   .empty()) {
      empty_.Add(place);
    } else if (task == Task::kChat) {
      AddChat(cells, place);
    } else {
      AddLabelled(cells, place);
    }
  }

  void AddChat(const Cells& cells, const std::string& place) {
    Messages messages = MessagesIn(config_, cells);
    if (config_.messages().empty())
      messages.push_back(
          {{"role", "assistant"}, {"content", cells[kAssistant].Text()}});
    Sample sample = encoder_.Conversation(messages);
    const auto answer = std::ranges::find_if(
        sample.targets, [](std::int32_t target) { return target != kIgnored; });
    if (answer == sample.targets.end()) {
      answerless_.Add(place);
      return;
    }
    // One prompt stays in one split, whatever its answers.
    const TokenIds prompt(
        sample.ids.begin(),
        encoder_.has_decoder()
            ? sample.ids.end()
            : sample.ids.begin() + (answer - sample.targets.begin()) + 1);
    Add(std::move(sample), place);
    rows_.identities.keys.back() = HashOf(prompt);
  }

  void AddLabelled(const Cells& cells, const std::string& place) {
    if (rows_.samples.empty()) rows_.has_words = cells[kTarget].IsList();
    if (!rows_.has_words) {
      rows_.labels.push_back({cells[kTarget].Text(), place});
      Add(encoder_.Texts(cells[kText].Text(), PairIn(config_, cells)), place);
      return;
    }
    TORCH_CHECK(cells[kText].IsList() && config_.text_pair().empty(),
                "a list of targets needs one list of words in data.text");
    const std::vector<std::string> words = Strings(cells[kText]);
    const std::vector<std::string> tags = Strings(cells[kTarget]);
    TORCH_CHECK(words.size() == tags.size(), "has ",
                Counted(std::ssize(words), "word"), ", but ",
                Counted(std::ssize(tags), "target"));
    if (words.empty()) {
      empty_.Add(place);
      return;
    }
    for (const std::string& tag : tags) rows_.labels.push_back({tag, place});
    Add(encoder_.Words(words), place);
  }

  void Add(Sample sample, const std::string& place) {
    sample.place = place;
    rows_.identities.keys.push_back(HashOf(sample.ids));
    std::uint64_t& digest = rows_.identities.content.digest;
    digest = Mix(Mix(digest, HashOf(sample.ids)), HashOf(sample.targets));
    rows_.samples.push_back(std::move(sample));
  }

  const TextTableConfig& config_;
  Encoder& encoder_;
  TrainingRows rows_;
  Tally empty_;
  Tally answerless_;
};

Sample InputIn(const TextTableConfig& config, const Cells& cells, Task task,
               const DataSpec& spec, Encoder& encoder) {
  if (task == Task::kDocuments) return encoder.Start(cells[kText].Text());
  if (task == Task::kChat) {
    Messages messages = MessagesIn(config, cells);
    // The answer that a test file has is not shown to the model.
    if (!messages.empty() && messages.back().is_object() &&
        messages.back()["role"] == "assistant")
      messages.erase(messages.size() - 1);
    return encoder.Prompt(messages);
  }
  if (spec.target_shape.empty())
    return encoder.Texts(cells[kText].Text(), PairIn(config, cells));
  if (cells[kText].IsList()) return encoder.Words(Strings(cells[kText]));
  return encoder.Words(absl::StrSplit(
      cells[kText].Text(), absl::ByAsciiWhitespace(), absl::SkipEmpty()));
}

}  // namespace

Task TaskOf(const TextTableConfig& config) {
  const bool has_turns = !config.user().empty() ||
                         !config.assistant().empty() ||
                         !config.system().empty();
  const bool has_text = !config.text().empty() || !config.text_pair().empty() ||
                        !config.target().empty();
  TORCH_CHECK(has_turns + has_text + !config.messages().empty() <= 1,
              "set only one of: text, with any text_pair and target; user and "
              "assistant; or messages");
  if (has_text) {
    TORCH_CHECK(!config.text().empty(), "text: must name the column of texts");
    return config.target().empty() && config.text_pair().empty()
               ? Task::kDocuments
               : Task::kLabels;
  }
  return IsPlainFile(config) ? Task::kDocuments : Task::kChat;
}

TrainingRows ReadTrainingRows(const TextTableConfig& config,
                              const std::string& path, const std::string& group,
                              Encoder& encoder) {
  TrainingRows rows;
  InContext(path,
            [&] { rows = TrainingReader(config, encoder).Read(path, group); });
  for (const Label& label : rows.labels)
    rows.identities.content.digest =
        Mix(rows.identities.content.digest, Hash(Tidy(label.text)));
  return rows;
}

std::vector<Sample> ReadInputs(const TextTableConfig& config, Task task,
                               const DataSpec& spec, Encoder& encoder) {
  std::vector<Sample> samples;
  const auto add = [&](const TextTableConfig& columns, const Cells& cells,
                       const std::string& place) {
    samples.emplace_back(InputIn(columns, cells, task, spec, encoder)).place =
        place;
  };
  const auto add_text = [&](const std::string& text, const std::string& place) {
    Cells cells(kTarget);
    cells[kText].content = cells[kUser].content = text;
    InContext(place, [&] { add({}, cells, place); });
  };
  if (config.has_prompt()) {
    TORCH_CHECK(!config.prompt().empty(), "prompt: is empty");
    TORCH_CHECK(IsUtf8(config.prompt()), "prompt: is not UTF-8");
    TORCH_CHECK(
        config.text_pair().empty(),
        "prompt: the model takes pairs of texts, so give those in a file");
    add_text(config.prompt(), "prompt");
  } else {
    TORCH_CHECK(!config.path().empty(), "set path or prompt");
    InContext(config.path(), [&] {
      if (IsPlainFile(config)) {
        add_text(OrThrow(ReadText(config.path(), config.encoding(), nullptr)),
                 "its text");
        return;
      }
      TORCH_CHECK(
          task == Task::kChat
              ? !config.user().empty() || !config.messages().empty()
              : !config.text().empty(),
          "name the column of inputs in ",
          task == Task::kChat ? "data.user or data.messages" : "data.text");
      ForEachRow(config, config.path(), InputColumns(config),
                 [&](const Cells& cells, const std::string& place) {
                   add(config, cells, place);
                 });
    });
  }
  WarnOfCuts(config.prompt().empty() ? config.path() : "data", samples,
             encoder.max_length());
  return samples;
}

}  // namespace sconce::internal::text_table
