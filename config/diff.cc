#include "sconce/config/diff.h"

#include <map>
#include <string_view>
#include <utility>

#include "absl/strings/str_join.h"
#include "sconce/config/schema/field_path.h"
#include "sconce/config/schema/printer.h"
#include "sconce/config/schema/schema.h"
#include "sconce/config/schema/value.h"

namespace sconce {
namespace {

constexpr std::string_view kUnset = "unset";

bool IsSet(const Message& parent, const FieldDescriptor& field) {
  return field.is_repeated() || !field.has_presence() ||
         parent.GetReflection()->HasField(parent, &field);
}

std::string Shown(const Message& parent, const FieldDescriptor& field) {
  return IsSet(parent, field) || HasUsableDefault(field)
             ? PrintValue(parent, field, kWholeField)
             : std::string(kUnset);
}

std::string ShownChoice(const Message& slot) {
  std::vector<std::string_view> names;
  for (const FieldDescriptor* component : ChosenComponents(slot)) {
    names.push_back(component->full_name());
  }
  return names.empty() ? std::string(kUnset) : absl::StrJoin(names, ", ");
}

class Differ {
 public:
  std::vector<ConfigChange> Diff(const Message& before,
                                 const Message& after) && {
    if (before.GetDescriptor() == after.GetDescriptor()) {
      Messages(before, after, FieldPath());
    } else {
      Compare(FieldPath(), std::string(before.GetTypeName()),
              std::string(after.GetTypeName()));
    }
    return std::move(changes_);
  }

 private:
  void Compare(const FieldPath& path, std::string before, std::string after) {
    if (before == after) return;
    changes_.push_back(
        {path.text(), std::move(before), std::move(after), fields_});
  }

  void Messages(const Message& before, const Message& after,
                const FieldPath& path) {
    std::vector<const FieldDescriptor*> fields = ChosenComponents(before);
    if (fields != ChosenComponents(after)) {
      Compare(path, ShownChoice(before), ShownChoice(after));
      fields.clear();
    }
    const Descriptor& type = *before.GetDescriptor();
    for (int i = 0; i < type.field_count(); ++i)
      fields.push_back(type.field(i));
    for (const FieldDescriptor* field : fields) {
      fields_.push_back(field);
      Fields(before, after, *field, path.Field(*field));
      fields_.pop_back();
    }
  }

  void Fields(const Message& before, const Message& after,
              const FieldDescriptor& field, const FieldPath& path) {
    if (field.is_map()) {
      Maps(before, after, field, path);
    } else if (field.message_type() == nullptr ||
               !(field.is_repeated()
                     ? Items(before, after, field, path)
                     : Submessage(before, after, field, path))) {
      Compare(path, Shown(before, field), Shown(after, field));
    }
  }

  // These two return false if the field must be compared as a whole.
  bool Items(const Message& before, const Message& after,
             const FieldDescriptor& list, const FieldPath& path) {
    const std::vector<int> indices = ValueIndices(before, list);
    if (indices != ValueIndices(after, list)) return false;
    for (const int i : indices) {
      Messages(GetMessage(before, list, i), GetMessage(after, list, i),
               path.Item(i));
    }
    return true;
  }
  bool Submessage(const Message& before, const Message& after,
                  const FieldDescriptor& field, const FieldPath& path) {
    const bool in_both = IsSet(before, field) && IsSet(after, field);
    if (!IsSet(before, field) && !IsSet(after, field)) return true;
    if (!in_both && field.real_containing_oneof() != nullptr) return false;
    const size_t count = changes_.size();
    Messages(GetMessage(before, field), GetMessage(after, field), path);
    // A message's mere presence counts, unless defaults would make it present.
    return in_both || changes_.size() > count || IsFilledWhenAbsent(field) ||
           IsSlot(*field.message_type());
  }

  void Maps(const Message& before, const Message& after,
            const FieldDescriptor& map, const FieldPath& path) {
    const FieldDescriptor& value = *map.message_type()->map_value();
    std::map<std::string, std::pair<const Message*, const Message*>> entries;
    for (const auto& [key, index] : IndexByKey(before, map)) {
      entries[key].first = &GetMessage(before, map, index);
    }
    for (const auto& [key, index] : IndexByKey(after, map)) {
      entries[key].second = &GetMessage(after, map, index);
    }
    const auto shown = [&](const Message* entry) {
      return entry != nullptr ? PrintValue(*entry, value, kWholeField)
                              : std::string(kUnset);
    };
    for (const auto& [key, pair] : entries) {
      const auto [old_entry, new_entry] = pair;
      if (old_entry != nullptr && new_entry != nullptr &&
          value.message_type() != nullptr) {
        Messages(GetMessage(*old_entry, value), GetMessage(*new_entry, value),
                 path.Entry(key));
      } else {
        Compare(path.Entry(key), shown(old_entry), shown(new_entry));
      }
    }
  }

  // Those around the value that is being compared.
  std::vector<const FieldDescriptor*> fields_;
  std::vector<ConfigChange> changes_;
};

}  // namespace

std::vector<ConfigChange> DiffConfigs(const Message& before,
                                      const Message& after) {
  return Differ().Diff(before, after);
}

}  // namespace sconce
