#include "sconce/config/help.h"

#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "google/protobuf/dynamic_message.h"
#include "sconce/config/merge/lookup.h"
#include "sconce/config/schema/comment_index.h"
#include "sconce/config/schema/field_path.h"
#include "sconce/config/schema/schema.h"
#include "sconce/config/schema/value.h"

namespace sconce {
namespace {

// What a path names: `field` is null at the root, `message` for a scalar.
struct Topic {
  const FieldDescriptor* field = nullptr;
  const Message* message = nullptr;
  FieldPath path;
};

// `item` picks from a list if it can; help needs only the items' type.
Topic Enter(const Topic& topic, const FieldDescriptor& field,
            const PathStep* item) {
  const Message& parent = *topic.message;
  Topic inner = {.field = &field, .path = topic.path.Field(field)};
  if (field.message_type() == nullptr) return inner;
  if (!field.is_repeated()) {
    inner.message = &GetMessage(parent, field);
    return inner;
  }
  const int index =
      item != nullptr ? FindItem(parent, field, *item).value_or(-1) : -1;
  inner.message =
      index >= 0 ? &GetMessage(parent, field, index)
                 : parent.GetReflection()->GetMessageFactory()->GetPrototype(
                       field.message_type());
  if (field.is_map()) {
    inner.message =
        Enter(inner, *field.message_type()->map_value(), nullptr).message;
  }
  return inner;
}

absl::StatusOr<Topic> FindTopic(const Message& config, std::string_view path) {
  Topic topic = {.message = &config};
  if (path.empty()) return topic;
  ABSL_ASSIGN_OR_RETURN(const std::vector<PathStep> steps, ParsePath(path));
  for (size_t i = 0; i < steps.size(); ++i) {
    if (topic.message == nullptr) {
      return topic.path.Prefix(absl::InvalidArgumentError("has no fields"));
    }
    const auto fields = FindPathField(*topic.message, steps[i]);
    if (!fields.ok()) return topic.path.Prefix(fields.status());
    const bool has_item = fields->back()->is_repeated() &&
                          i + 1 < steps.size() && steps[i + 1].is_item;
    const PathStep* item = has_item ? &steps[++i] : nullptr;
    for (const FieldDescriptor* field : *fields) {
      topic = Enter(topic, *field, item);
    }
  }
  return topic;
}

// "double, default 0.1, greater than 0".
std::string Summary(const FieldDescriptor& field) {
  std::vector<std::string> facts = {TypeName(field)};
  if (field.has_default_value()) {
    google::protobuf::DynamicMessageFactory factory;
    const Message& prototype = *factory.GetPrototype(field.containing_type());
    facts.push_back("default " +
                    ScalarText(GetScalar(prototype, field), field));
  } else if (IsRequired(field)) {
    facts.emplace_back("required");
  }
  if (const std::string bounds = DescribeBounds(field); !bounds.empty()) {
    facts.push_back((field.is_repeated() ? "each " : "") + bounds);
  }
  if (const Descriptor* type = field.message_type()) {
    if (IsSlot(*type)) facts.emplace_back("takes a component");
    if (const FieldDescriptor* shorthand = ShorthandOf(*type)) {
      facts.push_back(absl::StrCat("a plain value sets ", shorthand->name()));
    }
  }
  if (const auto* oneof = field.real_containing_oneof()) {
    facts.push_back(absl::StrCat("one choice of ", oneof->name()));
  }
  return absl::StrJoin(facts, ", ");
}

class HelpWriter {
 public:
  std::string Write(const Topic& topic, std::string_view path) && {
    if (topic.field != nullptr) Field(path, *topic.field, 0);
    if (topic.message == nullptr) return std::move(text_);
    const Descriptor& type = *topic.message->GetDescriptor();
    if (topic.field == nullptr) Lines(0, type.name());
    // Field() has printed the type's comment unless the field has its own.
    if (topic.field == nullptr ||
        !comments_.Find(topic.field->full_name()).empty()) {
      Lines(kIndent, comments_.Find(type.full_name()));
    }
    Fields("Fields", type);
    for (const FieldDescriptor* chosen : ChosenComponents(*topic.message)) {
      Fields(absl::StrCat("Fields of the chosen ", FieldName(*chosen)),
             *chosen->message_type());
    }
    if (IsSlot(type)) Components(type);
    return std::move(text_);
  }

 private:
  static constexpr size_t kIndent = 4;

  void Lines(size_t indent, std::string_view lines) {
    if (lines.empty()) return;
    for (const std::string_view line : absl::StrSplit(lines, '\n')) {
      absl::StrAppend(&text_, std::string(line.empty() ? 0 : indent, ' '), line,
                      "\n");
    }
  }

  // The field's comment, or else its type's.
  std::string_view CommentOf(const FieldDescriptor& field) const {
    const std::string_view own = comments_.Find(field.full_name());
    if (!own.empty()) return own;
    if (const auto* type = field.enum_type()) {
      return comments_.Find(type->full_name());
    }
    const Descriptor* type = field.message_type();
    return type != nullptr ? comments_.Find(type->full_name()) : own;
  }

  void Field(std::string_view name, const FieldDescriptor& field,
             size_t indent) {
    Lines(indent, absl::StrCat(name, ": ", Summary(field)));
    Lines(indent + kIndent, CommentOf(field));
    const auto* type = field.enum_type();
    for (int i = 0; type != nullptr && i < type->value_count(); ++i) {
      Lines(indent + kIndent, absl::StrCat("- ", type->value(i)->name()));
      Lines(indent + 2 * kIndent, comments_.Find(type->value(i)->full_name()));
    }
  }

  void Fields(std::string_view title, const Descriptor& type) {
    if (type.field_count() > 0) absl::StrAppend(&text_, "\n", title, ":\n");
    for (int i = 0; i < type.field_count(); ++i) {
      Field(type.field(i)->name(), *type.field(i), 2);
    }
  }

  void Components(const Descriptor& slot) {
    const std::vector<const FieldDescriptor*> linked = LinkedComponents(slot);
    text_ += linked.empty() ? "\nNo component is linked.\n" : "\nComponents:\n";
    for (const FieldDescriptor* component : linked) {
      Lines(2, FieldName(*component));
      const std::string_view comment = CommentOf(*component);
      Lines(2 + kIndent, comment.substr(0, comment.find("\n\n")));
    }
  }

  CommentIndex comments_;
  std::string text_;
};

}  // namespace

absl::StatusOr<std::string> ConfigHelp(const Message& config,
                                       std::string_view path) {
  ABSL_ASSIGN_OR_RETURN(const Topic topic, FindTopic(config, path));
  return HelpWriter().Write(topic, path);
}

}  // namespace sconce
