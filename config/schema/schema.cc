#include "sconce/config/schema/schema.h"

#include <algorithm>
#include <format>
#include <set>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"

namespace sconce {
namespace {

bool IsNotComponent(const FieldDescriptor* field) {
  return !field->is_extension() || field->is_repeated() ||
         field->message_type() == nullptr;
}

bool Reaches(const Descriptor& from, const Descriptor& goal,
             std::set<const Descriptor*>& seen) {
  for (int i = 0; i < from.field_count(); ++i) {
    const Descriptor* type = from.field(i)->message_type();
    if (type == nullptr) continue;
    if (type == &goal) return true;
    if (seen.insert(type).second && Reaches(*type, goal, seen)) return true;
  }
  return false;
}

}  // namespace

bool IsInteger(const FieldDescriptor& field) {
  return field.cpp_type() == FieldDescriptor::CPPTYPE_INT32 ||
         field.cpp_type() == FieldDescriptor::CPPTYPE_INT64 ||
         field.cpp_type() == FieldDescriptor::CPPTYPE_UINT32 ||
         field.cpp_type() == FieldDescriptor::CPPTYPE_UINT64;
}

const FieldRules& RulesOf(const FieldDescriptor& field) {
  const Descriptor& entry = *field.containing_type();
  if (entry.map_value() == &field) {
    const Descriptor& owner = *entry.containing_type();
    for (int i = 0; i < owner.field_count(); ++i) {
      if (owner.field(i)->message_type() == &entry) {
        return RulesOf(*owner.field(i));
      }
    }
  }
  return field.options().GetExtension(sconce::field);
}

bool IsRequired(const FieldDescriptor& field) {
  return RulesOf(field).required() || field.is_required();
}

const FieldDescriptor* ShorthandOf(const Descriptor& type) {
  return type.FindFieldByName(
      type.options().GetExtension(sconce::message).shorthand());
}

std::vector<const FieldDescriptor*> LinkedComponents(const Descriptor& slot) {
  std::vector<const FieldDescriptor*> components;
  if (IsSlot(slot)) slot.file()->pool()->FindAllExtensions(&slot, &components);
  std::erase_if(components, IsNotComponent);
  std::ranges::sort(components, {}, &FieldDescriptor::full_name);
  return components;
}

std::vector<const FieldDescriptor*> ChosenComponents(const Message& slot) {
  std::vector<const FieldDescriptor*> chosen;
  if (IsSlot(*slot.GetDescriptor())) {
    slot.GetReflection()->ListFields(slot, &chosen);
  }
  std::erase_if(chosen, IsNotComponent);
  return chosen;
}

std::string DescribeComponents(const Descriptor& slot) {
  std::vector<std::string> names;
  for (const FieldDescriptor* component : LinkedComponents(slot)) {
    names.push_back(FieldName(*component));
  }
  if (names.empty()) {
    return absl::StrCat("no component of ", slot.full_name(), " is linked");
  }
  return absl::StrCat("the linked components are ", absl::StrJoin(names, ", "));
}

std::string FieldName(const FieldDescriptor& field) {
  return field.is_extension() ? absl::StrCat("[", field.full_name(), "]")
                              : std::string(field.name());
}

std::string TypeName(const FieldDescriptor& field, bool one_item) {
  if (field.is_map()) {
    return absl::StrCat("map from ", TypeName(*field.message_type()->map_key()),
                        " to ", TypeName(*field.message_type()->map_value()));
  }
  const char* list = field.is_repeated() && !one_item ? "list of " : "";
  if (field.message_type() != nullptr) {
    return absl::StrCat(list, field.message_type()->name());
  }
  if (field.enum_type() != nullptr) {
    return absl::StrCat(list, field.enum_type()->name());
  }
  return absl::StrCat(list, RulesOf(field).path() ? "path" : field.type_name());
}

std::string DescribeBounds(const FieldDescriptor& field) {
  const FieldRules& rules = RulesOf(field);
  std::vector<std::string> bounds;
  const auto add = [&](const char* relation, double bound) {
    bounds.push_back(std::format("{} {:.15g}", relation, bound));
  };
  if (rules.has_min()) add("at least", rules.min());
  if (rules.has_greater_than()) add("greater than", rules.greater_than());
  if (rules.has_max()) add("at most", rules.max());
  if (rules.has_less_than()) add("less than", rules.less_than());
  return absl::StrJoin(bounds, " and ");
}

bool IsFilledWhenAbsent(const FieldDescriptor& field) {
  const Descriptor* type = field.message_type();
  if (type == nullptr || field.is_repeated() || field.is_extension() ||
      field.real_containing_oneof() != nullptr || IsSlot(*type) ||
      type->real_oneof_decl_count() > 0) {
    return false;
  }
  std::set<const Descriptor*> seen;
  if (Reaches(*type, *type, seen)) return false;
  bool has_defaults = false;
  for (int i = 0; i < type->field_count(); ++i) {
    const FieldDescriptor& inner = *type->field(i);
    if (IsRequired(inner)) return false;
    has_defaults =
        has_defaults || inner.has_default_value() || IsFilledWhenAbsent(inner);
  }
  return has_defaults;
}

}  // namespace sconce
