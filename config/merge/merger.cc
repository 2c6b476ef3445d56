#include "sconce/config/merge/merger.h"

#include <algorithm>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/status_macros.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "sconce/config/parse/scalar_parser.h"
#include "sconce/config/parse/text_parser.h"
#include "sconce/config/schema/config_limits.h"
#include "sconce/config/schema/value.h"

namespace sconce {
namespace {

using Kind = Node::Kind;

bool TakesOneString(const Place& place) {
  return !place.IsWholeList() && IsString(*place.field);
}

// What a message may set only once: a field, a oneof or a slot's component.
const void* RivalryOf(const FieldDescriptor& field) {
  if (field.is_extension()) return field.containing_type();
  if (const auto* oneof = field.real_containing_oneof()) return oneof;
  return &field;
}

// The floating-point member of an integer field's oneof, or null.
const FieldDescriptor* FractionBeside(const FieldDescriptor& count) {
  const auto* oneof = count.real_containing_oneof();
  if (oneof == nullptr || !IsInteger(count)) return nullptr;
  for (int i = 0; i < oneof->field_count(); ++i) {
    if (IsFloating(*oneof->field(i))) return oneof->field(i);
  }
  return nullptr;
}

bool MayHaveDecimalCommas(const Node& list, const FieldDescriptor& field) {
  return IsFloating(field) && list.has_uneven_commas &&
         std::ranges::none_of(list.children, [](const Node& item) {
           return absl::StrContains(item.text, '.');
         });
}

}  // namespace

absl::Status Merger::MergeFields(Message& message, const FieldPath& path,
                                 const Node& fields) {
  std::map<const void*, const Node*> seen;
  for (const Node& value : fields.children) {
    const auto found = FindField(*message.GetDescriptor(), value.name);
    if (!found.ok()) return Error(value.line, path, found.status().message());
    const FieldDescriptor& field = **found;
    const Place place = Place::Of(message, field, path);
    const auto [earlier, is_first] =
        seen.emplace(value.IsNull() ? &field : RivalryOf(field), &value);
    const Node& first = *earlier->second;
    if (is_first || field.is_map()) {
      ABSL_RETURN_IF_ERROR(Set(place, {}, value));
    } else if (field.is_repeated() && first.kind != Kind::kLink) {
      ABSL_RETURN_IF_ERROR(AppendItems(place, value));
    } else {
      return Error(
          value.line, path,
          first.name == value.name
              ? absl::StrCat(value.name, " is already set on line ", first.line)
              : absl::StrCat(value.name, " cannot be set together with ",
                             first.name, " on line ", first.line));
    }
  }
  return absl::OkStatus();
}

absl::Status Merger::SetInside(Message& message, const FieldPath& path,
                               std::span<const PathStep> steps,
                               const Node& value) {
  const auto fields = FindPathField(message, steps.front());
  if (!fields.ok()) return Error(value.line, path, fields.status().message());
  Place place = Place::Of(message, *fields->front(), path);
  if (fields->size() > 1) {
    if (Defer(place, steps, value)) return absl::OkStatus();
    place = Place::Of(MutableMessage(message, *place.field), *fields->back(),
                      place.path);
  }
  return Set(place, steps.subspan(1), value);
}

absl::Status Merger::Set(const Place& place, std::span<const PathStep> steps,
                         const Node& value) {
  if (place.path.depth() > kMaxConfigDepth) {
    return source_.Error(value.line, TooDeepMessage());
  }
  if (!steps.empty()) return Descend(place, steps, value);
  if (value.kind == Kind::kUnparsed) {
    ABSL_ASSIGN_OR_RETURN(
        const Node parsed,
        ParseOverrideValue(value.text, TakesOneString(place), source_));
    return Set(place, {}, parsed);
  }
  if (value.IsNull()) return Unset(place, value.line);
  if (value.kind == Kind::kLink) {
    Replace(place, value.line);
    // A slot's component is chosen from now on, though its value comes later.
    if (place.field->is_extension()) Open(place, value.line);
    draft_.AddLink({.place = place,
                    .target = value.text,
                    .origin = {&source_, value.line}});
    return absl::OkStatus();
  }
  if (place.field->is_map()) return MergeMap(place, value);
  if (place.IsWholeList()) {
    Replace(place, value.line);
    return AppendItems(place, value);
  }
  return place.field->message_type() != nullptr ? SetMessage(place, value)
                                                : SetScalarAt(place, value);
}

absl::Status Merger::Descend(const Place& place,
                             std::span<const PathStep> steps,
                             const Node& value) {
  if (!place.IsWholeList() && place.field->message_type() == nullptr) {
    return Error(value.line, place.path,
                 absl::StrCat("has type ", TypeName(*place.field, true),
                              ", with nothing inside it"));
  }
  if (Defer(place, steps, value)) return absl::OkStatus();
  if (!place.IsWholeList()) {
    return SetInside(Open(place, value.line), place.path, steps, value);
  }
  if (place.field->is_map()) {
    ABSL_ASSIGN_OR_RETURN(const Place entry,
                          MapValue(place, {.kind = Kind::kJsonString,
                                           .line = value.line,
                                           .text = steps.front().text}));
    return Set(entry, steps.subspan(1), value);
  }
  const auto index = FindItem(*place.parent, *place.field, steps.front());
  if (!index.ok())
    return Error(value.line, place.path, index.status().message());
  return Set(place.Item(*index), steps.subspan(1), value);
}

absl::Status Merger::SetScalarAt(const Place& place, const Node& value) {
  const auto scalar = ParseScalar(value, *place.field, source_);
  if (!scalar.ok()) {
    return Error(value.line, place.path, scalar.status().message());
  }
  Replace(place, value.line);
  SetScalar(*place.parent, *place.field, place.index, *scalar);
  return absl::OkStatus();
}

absl::Status Merger::SetMessage(const Place& place, const Node& value) {
  const Descriptor& type = *place.field->message_type();
  if (value.kind == Kind::kMessage) {
    if (Defer(place, {}, value)) return absl::OkStatus();
    return MergeFields(Open(place, value.line), place.path, value);
  }
  if (IsSlot(type) && value.IsScalar()) {
    const auto component = FindComponent(type, value.text);
    if (component.ok()) {
      if (!Defer(place, {}, value)) {
        Open(Place::Of(Open(place, value.line), **component, place.path),
             value.line);
      }
      return absl::OkStatus();
    }
    if (ShorthandOf(type) == nullptr) {
      return Error(value.line, place.path, component.status().message());
    }
  }
  if (ShorthandOf(type) != nullptr) return SetByShorthand(place, value);
  return SetScalarAt(place, value);  // Says that a message was expected.
}

absl::Status Merger::SetByShorthand(const Place& place, const Node& value) {
  const FieldDescriptor* field = ShorthandOf(*place.field->message_type());
  const FieldDescriptor* fraction = FractionBeside(*field);
  double number = 0;
  if (fraction != nullptr && absl::SimpleAtod(value.text, &number) &&
      value.text.find_first_of(".eE") != std::string::npos) {
    if (number == 1) {
      return Error(value.line, place.path,
                   absl::StrCat(value.Describe(), " is ambiguous; write { ",
                                field->name(), ": 1 } or { ", fraction->name(),
                                ": 1 }"));
    }
    if (number < 1) field = fraction;
  }
  Replace(place, value.line);
  return Set(Place::Of(Open(place, value.line), *field, place.path), {}, value);
}

absl::Status Merger::AppendItems(const Place& list, const Node& items) {
  if (items.kind != Kind::kList) {
    return Set(list.Item(AppendItem(*list.parent, *list.field)), {}, items);
  }
  if (MayHaveDecimalCommas(items, *list.field)) {
    return Error(items.line, list.path,
                 "seems to have decimal commas; use decimal points, or put a "
                 "space after every comma");
  }
  for (const Node& item : items.children) {
    ABSL_RETURN_IF_ERROR(AppendItems(list, item));
  }
  return absl::OkStatus();
}

absl::Status Merger::MergeMap(const Place& map, const Node& entries) {
  if (entries.kind == Kind::kList && entries.children.empty()) {
    Replace(map, entries.line);
    return absl::OkStatus();
  }
  if (Defer(map, {}, entries)) return absl::OkStatus();
  if (entries.kind == Kind::kList) {
    for (const Node& entry : entries.children) {
      ABSL_RETURN_IF_ERROR(MergeMapEntry(map, entry));
    }
    return absl::OkStatus();
  }
  if (entries.kind != Kind::kMessage ||
      source_.syntax != Source::Syntax::kJson) {
    return MergeMapEntry(map, entries);
  }
  for (const Node& value : entries.children) {
    ABSL_ASSIGN_OR_RETURN(const Place place,
                          MapValue(map, {.kind = Kind::kJsonString,
                                         .line = value.line,
                                         .text = value.name}));
    ABSL_RETURN_IF_ERROR(Set(place, {}, value));
  }
  return absl::OkStatus();
}

absl::Status Merger::MergeMapEntry(const Place& map, const Node& entry) {
  const std::vector<Node>& parts = entry.children;
  const auto key = std::ranges::find(parts, "key", &Node::name);
  const auto value = std::ranges::find(parts, "value", &Node::name);
  if (parts.size() != 2 || key == parts.end() || value == parts.end() ||
      !key->IsScalar()) {
    return Error(entry.line, map.path, "expected { key: ... value: ... }");
  }
  ABSL_ASSIGN_OR_RETURN(const Place place, MapValue(map, *key));
  return Set(place, {}, *value);
}

absl::StatusOr<Place> Merger::MapValue(const Place& map, const Node& key) {
  const FieldDescriptor& key_field = *map.field->message_type()->map_key();
  Node typed = key;
  if (!IsString(key_field)) typed.kind = Kind::kWord;
  const auto scalar = ParseScalar(typed, key_field, source_);
  if (!scalar.ok()) return Error(key.line, map.path, scalar.status().message());
  const PathStep step = {
      .text = IsString(key_field) ? key.text : ScalarText(*scalar, key_field)};
  auto index = FindItem(*map.parent, *map.field, step);
  if (!index.ok()) index = AppendItem(*map.parent, *map.field);
  if (*index >= kMaxMapEntries || key.text.size() > kMaxMapKeyBytes) {
    return Error(key.line, map.path,
                 absl::StrCat("a map's limit is ", kMaxMapEntries, " keys of ",
                              kMaxMapKeyBytes, " bytes each"));
  }
  Message& entry = MutableMessage(*map.parent, *map.field, *index);
  SetScalar(entry, key_field, kWholeField, *scalar);
  return Place::Of(entry, *map.field->message_type()->map_value(),
                   map.path.Entry(step.text));
}

absl::Status Merger::Unset(const Place& place, int line) {
  if (place.index != kWholeField ||
      place.field->containing_type()->map_key() != nullptr) {
    return Error(line, place.path, "an item cannot be null");
  }
  place.parent->GetReflection()->ClearField(place.parent, place.field);
  draft_.Forget(place.path.key());
  draft_.SetOrigin(place.path, {&source_, line});
  return absl::OkStatus();
}

void Merger::Replace(const Place& place, int line) {
  draft_.Forget(place.path.key());
  if (place.index == kWholeField) {
    place.parent->GetReflection()->ClearField(place.parent, place.field);
  } else if (place.field->message_type() != nullptr) {
    MutableMessage(*place.parent, *place.field, place.index).Clear();
  }
  Claim(place, line);
}

void Merger::Claim(const Place& place, int line) {
  std::vector<const FieldDescriptor*> rivals;
  if (place.field->is_extension()) rivals = ChosenComponents(*place.parent);
  if (const auto* oneof = place.field->real_containing_oneof()) {
    for (int i = 0; i < oneof->field_count(); ++i) {
      rivals.push_back(oneof->field(i));
    }
  }
  for (const FieldDescriptor* rival : rivals) {
    if (rival == place.field) continue;
    draft_.Forget(place.path.SiblingKey(*rival));
    place.parent->GetReflection()->ClearField(place.parent, rival);
  }
  draft_.SetOrigin(place.path, {&source_, line});
}

Message& Merger::Open(const Place& place, int line) {
  Claim(place, line);
  return MutableMessage(*place.parent, *place.field, place.index);
}

bool Merger::Defer(const Place& place, std::span<const PathStep> steps,
                   const Node& value) {
  Link* link = draft_.LinkAt(place.path);
  if (link == nullptr) return false;
  link->edits.push_back({.steps = {steps.begin(), steps.end()},
                         .value = value,
                         .source = &source_});
  return true;
}

}  // namespace sconce
