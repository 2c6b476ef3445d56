#include "sconce/config/merge/misplaced.h"

#include <algorithm>
#include <cstddef>
#include <utility>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "sconce/config/schema/value.h"

namespace sconce {
namespace {

const Message& Inside(const Message& message, const FieldDescriptor& field) {
  return message.GetReflection()->GetMessage(message, &field);
}

bool HoldsOneMessage(const FieldDescriptor& field) {
  return field.message_type() != nullptr && !field.is_repeated();
}

// Returns the shortest paths to fields of that name, as overrides write them.
std::vector<std::string> PathsTo(const Message& root, std::string_view name) {
  constexpr int kDeepest = 4;
  std::vector<std::string> paths;
  std::vector<std::pair<std::string, const Message*>> level = {{"", &root}};
  for (int depth = 0; depth < kDeepest && paths.empty(); ++depth) {
    for (const auto& [prefix, message] : std::exchange(level, {})) {
      std::vector<const Message*> holders = {message};
      for (const FieldDescriptor* component : ChosenComponents(*message)) {
        holders.push_back(&Inside(*message, *component));
      }
      for (const Message* holder : holders) {
        const Descriptor& type = *holder->GetDescriptor();
        for (int i = 0; i < type.field_count(); ++i) {
          const FieldDescriptor& field = *type.field(i);
          const std::string path = absl::StrCat(prefix, field.name());
          if (field.name() == name && std::ranges::count(paths, path) == 0) {
            paths.push_back(path);
          }
          if (HoldsOneMessage(field)) {
            level.emplace_back(path + ".", &Inside(*holder, field));
          }
        }
      }
    }
  }
  return paths;
}

}  // namespace

std::string DescribeMisplacedField(const Message& root,
                                   std::span<const PathStep> steps) {
  const Message* message = &root;
  for (; !steps.empty(); steps = steps.subspan(1)) {
    const auto fields = FindPathField(*message, steps.front());
    if (!fields.ok()) break;
    for (const FieldDescriptor* field : *fields) {
      if (!HoldsOneMessage(*field)) return "";
      message = &Inside(*message, *field);
    }
  }
  if (steps.empty() || steps.front().is_item) return "";
  constexpr std::size_t kMostSuggested = 3;
  std::vector<std::string> paths = PathsTo(root, steps.front().text);
  if (paths.empty()) return "";
  paths.resize(std::min(paths.size(), kMostSuggested));
  for (std::string& path : paths) {
    for (const PathStep& step : steps.subspan(1)) {
      absl::StrAppend(&path, step.is_item ? "[" : ".", step.text,
                      step.is_item ? "]" : "");
    }
  }
  return absl::StrCat("there is no field \"", steps.front().text,
                      "\" there; did you mean ", absl::StrJoin(paths, " or "),
                      "?");
}

bool LooksLikeYaml(std::string_view file_name, std::string_view text) {
  if (absl::EndsWithIgnoreCase(file_name, ".yaml") ||
      absl::EndsWithIgnoreCase(file_name, ".yml") || text.starts_with("---")) {
    return true;
  }
  // It nests by indenting below a bare "name:", and not by braces.
  bool opens = false;
  for (std::string_view line : absl::StrSplit(text, '\n')) {
    line = absl::StripTrailingAsciiWhitespace(line.substr(0, line.find('#')));
    if (line.empty()) continue;
    if (absl::StrContains(line, '{')) return false;
    if (opens && line.starts_with(' ') && absl::StrContains(line, ':'))
      return true;
    opens = line.ends_with(':');
  }
  return false;
}

}  // namespace sconce
