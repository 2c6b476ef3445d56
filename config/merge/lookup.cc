#include "sconce/config/merge/lookup.h"

#include "absl/status/status.h"
#include "absl/status/status_macros.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/strip.h"
#include "sconce/config/parse/syntax.h"
#include "sconce/config/schema/config_limits.h"
#include "sconce/config/schema/spelling.h"
#include "sconce/config/schema/value.h"

namespace sconce {
namespace {

const FieldDescriptor* OwnField(const Descriptor& type, std::string_view name) {
  if (const FieldDescriptor* field = type.FindFieldByName(name)) return field;
  for (int i = 0; i < type.field_count(); ++i) {
    if (type.field(i)->json_name() == name) return type.field(i);
  }
  return nullptr;
}

void AppendFieldNames(const Descriptor& type, std::vector<std::string>& names) {
  for (int i = 0; i < type.field_count(); ++i) {
    names.emplace_back(type.field(i)->name());
  }
}

// `chosen` is the component whose fields were searched too, or null.
absl::Status UnknownField(const Descriptor& type, const FieldDescriptor* chosen,
                          std::string_view name) {
  constexpr size_t kMaxListedFields = 12;
  std::vector<std::string> fields;
  if (chosen != nullptr) AppendFieldNames(*chosen->message_type(), fields);
  AppendFieldNames(type, fields);
  std::vector<std::string> names = fields;
  std::vector<std::string> owners;
  for (const FieldDescriptor* component : LinkedComponents(type)) {
    names.emplace_back(component->name());
    if (OwnField(*component->message_type(), name) != nullptr) {
      owners.push_back(FieldName(*component));
    }
  }
  std::string advice = SuggestSpelling(name, names);
  if (!owners.empty()) {
    advice =
        absl::StrCat("; it belongs inside ", absl::StrJoin(owners, " or "));
  } else if (advice.empty() && !fields.empty() &&
             fields.size() <= kMaxListedFields) {
    advice = absl::StrCat("; the fields are ", absl::StrJoin(fields, ", "));
  }
  return absl::InvalidArgumentError(absl::StrCat(
      "unknown field \"", Excerpt(name), "\"",
      chosen != nullptr ? " for " + FieldName(*chosen) : "", advice));
}

absl::StatusOr<const FieldDescriptor*> FieldOrComponent(
    const Descriptor& type, const FieldDescriptor* chosen,
    std::string_view name) {
  if (const FieldDescriptor* field = OwnField(type, name)) return field;
  if (IsSlot(type)) {
    const auto component = FindComponent(type, name);
    if (component.ok() || name.starts_with('[')) return component;
  }
  return UnknownField(type, chosen, name);
}

}  // namespace

absl::StatusOr<std::vector<PathStep>> ParsePath(std::string_view path) {
  std::string_view rest = path;
  // Takes "[...]" off `rest`; gives nothing if it is not there or not closed.
  const auto take_brackets = [&rest] {
    const std::string_view taken =
        rest.substr(0, rest.starts_with('[') ? rest.find(']') + 1 : 0);
    rest.remove_prefix(taken.size());
    return taken;
  };
  std::vector<PathStep> steps;
  std::string_view name;
  do {
    name = take_brackets();
    if (name.empty()) {
      name = rest.substr(0, rest.find_first_of(".["));
      rest.remove_prefix(name.size());
    }
    steps.push_back({.text = std::string(name)});
    if (const std::string_view item = take_brackets(); !item.empty()) {
      steps.push_back({.text = std::string(item.substr(1, item.size() - 2)),
                       .is_item = true});
    }
    if (steps.size() > size_t{2} * (kMaxConfigDepth + 1)) {
      return absl::InvalidArgumentError(TooDeepMessage());
    }
  } while (!name.empty() && absl::ConsumePrefix(&rest, "."));
  if (name.empty() || !rest.empty()) {
    return absl::InvalidArgumentError(absl::StrCat(
        "\"", Excerpt(path), "\" is not a path such as a.b or a.list[0].c"));
  }
  return steps;
}

absl::StatusOr<const FieldDescriptor*> FindComponent(const Descriptor& slot,
                                                     std::string_view name) {
  name = absl::StripSuffix(absl::StripPrefix(name, "["), "]");
  std::vector<const FieldDescriptor*> matches;
  std::vector<std::string> names;
  for (const FieldDescriptor* component : LinkedComponents(slot)) {
    if (component->full_name() == name) return component;
    if (absl::EqualsIgnoreCase(component->name(), name)) {
      matches.push_back(component);
    }
    names.emplace_back(absl::StrContains(name, '.') ? component->full_name()
                                                    : component->name());
  }
  if (matches.size() == 1) return matches.front();
  if (matches.size() > 1) {
    return absl::InvalidArgumentError(
        absl::StrCat(name, " could be ", matches[0]->full_name(), " or ",
                     matches[1]->full_name(), "; give the full name"));
  }
  return absl::InvalidArgumentError(
      absl::StrCat("unknown component \"", Excerpt(name), "\"; ",
                   DescribeComponents(slot), SuggestSpelling(name, names)));
}

absl::StatusOr<const FieldDescriptor*> FindField(const Descriptor& type,
                                                 std::string_view name) {
  return FieldOrComponent(type, nullptr, name);
}

absl::StatusOr<std::vector<const FieldDescriptor*>> FindPathField(
    const Message& message, const PathStep& step) {
  using Fields = std::vector<const FieldDescriptor*>;
  if (step.is_item) return absl::InvalidArgumentError("is not a list");
  const Fields components = ChosenComponents(message);
  const FieldDescriptor* chosen = components.empty() ? nullptr : components[0];
  if (chosen != nullptr) {
    if (const auto* field = OwnField(*chosen->message_type(), step.text)) {
      return Fields{chosen, field};
    }
  }
  ABSL_ASSIGN_OR_RETURN(
      const FieldDescriptor* field,
      FieldOrComponent(*message.GetDescriptor(), chosen, step.text));
  return Fields{field};
}

absl::StatusOr<int> FindItem(const Message& parent, const FieldDescriptor& list,
                             const PathStep& step) {
  const int size = parent.GetReflection()->FieldSize(parent, &list);
  if (list.is_map()) {
    for (int i = 0; i < size; ++i) {
      if (KeyText(GetMessage(parent, list, i)) == step.text) return i;
    }
    return absl::InvalidArgumentError(
        absl::StrCat("has no key \"", Excerpt(step.text), "\""));
  }
  int index = 0;
  if (!step.is_item || !absl::SimpleAtoi(step.text, &index)) {
    return absl::InvalidArgumentError(
        absl::StrCat("is a list; name an item, as in ", list.name(), "[0]"));
  }
  if (index < 0 || index >= size) {
    return absl::InvalidArgumentError(absl::StrCat(
        "has no item ", index, "; it has ", size, ", counted from 0"));
  }
  return index;
}

}  // namespace sconce
