#include "sconce/config/merge/links.h"

#include <algorithm>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/status/status_macros.h"
#include "absl/status/statusor.h"
#include "absl/strings/str_cat.h"
#include "sconce/config/merge/lookup.h"
#include "sconce/config/merge/merger.h"
#include "sconce/config/parse/scalar_parser.h"
#include "sconce/config/parse/syntax.h"
#include "sconce/config/schema/config_limits.h"
#include "sconce/config/schema/value.h"

namespace sconce {
namespace {

// Like a Place, but it can lie in an absent message.
struct Target {
  bool IsWholeList() const {
    return field != nullptr && field->is_repeated() && index == kWholeField;
  }
  // With no field, the target is `parent` itself.
  const Message& AsMessage() const {
    return field == nullptr ? *parent : GetMessage(*parent, *field, index);
  }
  Target Field(const FieldDescriptor& inner) const {
    return {.parent = &AsMessage(), .field = &inner, .path = path.Field(inner)};
  }
  Target Item(int item) const {
    Target target = {parent, field, item, path.Item(item)};
    if (!field->is_map()) return target;
    target.path = path.Entry(KeyText(target.AsMessage()));
    return target.Field(*field->message_type()->map_value());
  }

  const Message* parent = nullptr;
  const FieldDescriptor* field = nullptr;
  int index = kWholeField;
  FieldPath path;
};

// Whether one value of `from` can be given to `to`.
bool Fits(const FieldDescriptor& from, const FieldDescriptor& to) {
  if (from.is_map() && to.is_map()) {
    const Descriptor& source = *from.message_type();
    const Descriptor& goal = *to.message_type();
    return source.map_key()->type() == goal.map_key()->type() &&
           Fits(*source.map_value(), *goal.map_value());
  }
  if (const Descriptor* type = to.message_type()) {
    if (from.message_type() != nullptr) return from.message_type() == type;
    const FieldDescriptor* shorthand = ShorthandOf(*type);
    return shorthand != nullptr && shorthand->message_type() == nullptr &&
           Fits(from, *shorthand);
  }
  if (IsFloating(to)) return IsFloating(from) || IsInteger(from);
  if (IsInteger(to)) return IsInteger(from);
  return from.type() == to.type() && from.enum_type() == to.enum_type();
}

absl::Status LinkError(const Link& link, std::string_view cause) {
  return link.origin.Error(
      link.place.path, absl::StrCat("${", Excerpt(link.target), "}: ", cause));
}

class LinkResolver {
 public:
  LinkResolver(Message& config, Draft& draft,
               std::filesystem::path working_folder)
      : config_(config),
        draft_(draft),
        working_folder_(std::move(working_folder)) {}

  absl::Status ResolveWithin(const FieldPath& path) {
    while (Link* link = draft_.FirstLinkWithin(path)) {
      ABSL_RETURN_IF_ERROR(Resolve(*link));
    }
    return absl::OkStatus();
  }

 private:
  // A link stays in the draft, where a cycle finds it, until its target is
  // known.
  absl::Status Resolve(Link& pending) {
    ABSL_RETURN_IF_ERROR(CheckChain(pending));
    chain_.push_back(&pending);
    ABSL_ASSIGN_OR_RETURN(const Target target, FindTarget(pending));
    ABSL_RETURN_IF_ERROR(ResolveWithin(target.path));
    chain_.pop_back();
    ABSL_RETURN_IF_ERROR(CheckTarget(pending, target));

    // Replacing the value destroys `pending`.
    // NOLINTNEXTLINE(performance-unnecessary-copy-initialization)
    const Link link = pending;
    ABSL_RETURN_IF_ERROR(Copy(link, target, link.place));
    for (const Link::Edit& edit : link.edits) {
      ABSL_RETURN_IF_ERROR(
          Merger(draft_, *edit.source).Set(link.place, edit.steps, edit.value));
    }
    return absl::OkStatus();
  }

  absl::Status CheckChain(const Link& link) const {
    std::string cycle;
    for (auto step = std::ranges::find(chain_, &link); step != chain_.end();
         ++step) {
      absl::StrAppend(&cycle, (*step)->place.path.text(), " -> ");
    }
    if (!cycle.empty()) {
      return LinkError(link, absl::StrCat("links form a cycle: ", cycle,
                                          link.place.path.text()));
    }
    if (std::ssize(chain_) < kMaxConfigDepth) return absl::OkStatus();
    return LinkError(*chain_.front(),
                     absl::StrCat("leads through more than the limit of ",
                                  kMaxConfigDepth, " links"));
  }

  absl::Status ResolveAt(const FieldPath& path) {
    while (Link* link = draft_.LinkAt(path)) {
      ABSL_RETURN_IF_ERROR(Resolve(*link));
    }
    return absl::OkStatus();
  }

  absl::StatusOr<Target> FindTarget(const Link& link) {
    const auto steps = ParsePath(link.target);
    if (!steps.ok()) return LinkError(link, steps.status().message());
    Target target = {.parent = &config_};
    const auto dangling = [&](const absl::Status& cause) {
      return LinkError(link, target.path.Prefix(cause).message());
    };
    for (const PathStep& step : *steps) {
      ABSL_RETURN_IF_ERROR(ResolveAt(target.path));
      if (target.IsWholeList()) {
        const auto index = FindItem(*target.parent, *target.field, step);
        if (!index.ok()) return dangling(index.status());
        target = target.Item(*index);
        continue;
      }
      if (target.field != nullptr && target.field->message_type() == nullptr) {
        return dangling(absl::InvalidArgumentError("has nothing inside it"));
      }
      const auto fields = FindPathField(target.AsMessage(), step);
      if (!fields.ok()) return dangling(fields.status());
      for (const FieldDescriptor* field : *fields) {
        ABSL_RETURN_IF_ERROR(ResolveAt(target.path));
        const Message& parent = target.AsMessage();
        if (field->is_extension() &&
            !parent.GetReflection()->HasField(parent, field)) {
          return dangling(absl::InvalidArgumentError(
              absl::StrCat("does not hold ", FieldName(*field))));
        }
        target = target.Field(*field);
      }
    }
    return target;
  }

  static absl::Status CheckTarget(const Link& link, const Target& target) {
    const FieldDescriptor& field = *target.field;
    const Place& place = link.place;
    if (target.IsWholeList() != place.IsWholeList() ||
        !Fits(field, *place.field)) {
      return LinkError(
          link,
          absl::StrCat("has type ", TypeName(field, !target.IsWholeList()),
                       ", not ", TypeName(*place.field, !place.IsWholeList())));
    }
    const bool has_value =
        field.is_repeated() || !field.has_presence() ||
        field.containing_type()->map_key() != nullptr ||
        target.parent->GetReflection()->HasField(*target.parent, &field) ||
        HasUsableDefault(field) || IsFilledWhenAbsent(field);
    return has_value ? absl::OkStatus()
                     : LinkError(link, "is not set and has no default");
  }

  absl::Status Copy(const Link& link, const Target& from, const Place& to) {
    Merger merger(draft_, *link.origin.source);
    merger.Replace(to, link.origin.line);
    if (from.IsWholeList()) return CopyItems(link, from, to);
    if (from.field->message_type() == nullptr) {
      const Scalar value = GetScalar(*from.parent, *from.field, from.index);
      Node node = {.line = link.origin.line};
      if (IsString(*from.field)) {
        node.kind = Node::Kind::kString;
        node.text = std::get<std::string>(value);
        if (RulesOf(*from.field).path() && !node.text.empty()) {
          node.text = ResolvePath(node.text, working_folder_).string();
        }
      } else {
        node.text = ScalarText(value, *from.field);
      }
      ABSL_RETURN_IF_ERROR(Spend(link, node.text.size()));
      return merger.Set(to, {}, node);
    }
    const Message& value = from.AsMessage();
    ABSL_RETURN_IF_ERROR(Spend(link, value.ByteSizeLong()));
    if (to.path.depth() + NestingDepth(value) > kMaxConfigDepth) {
      return LinkError(link, TooDeepMessage());
    }
    MutableMessage(*to.parent, *to.field, to.index).CopyFrom(value);
    return absl::OkStatus();
  }

  absl::Status CopyItems(const Link& link, const Target& from,
                         const Place& to) {
    const int size =
        from.parent->GetReflection()->FieldSize(*from.parent, from.field);
    for (int i = 0; i < size; ++i) {
      Place item = to.Item(AppendItem(*to.parent, *to.field));
      if (to.field->is_map()) {
        const Message& source = GetMessage(*from.parent, *from.field, i);
        const Descriptor& type = *to.field->message_type();
        Message& entry = MutableMessage(*to.parent, *to.field, i);
        SetScalar(entry, *type.map_key(), kWholeField,
                  GetScalar(source, *source.GetDescriptor()->map_key()));
        const std::string key = KeyText(entry);
        ABSL_RETURN_IF_ERROR(Spend(link, key.size()));
        item = Place::Of(entry, *type.map_value(), to.path.Entry(key));
      }
      ABSL_RETURN_IF_ERROR(Copy(link, from.Item(i), item));
    }
    return absl::OkStatus();
  }

  // Links to messages that hold links could double the config at each level.
  absl::Status Spend(const Link& link, size_t bytes) {
    constexpr size_t kBytesAroundValue = 2;
    copied_bytes_ += bytes + kBytesAroundValue;
    if (copied_bytes_ <= kMaxConfigBytes) return absl::OkStatus();
    return LinkError(link, absl::StrCat("links copy more than the limit of ",
                                        kMaxConfigBytes, " bytes"));
  }

  Message& config_;
  Draft& draft_;
  const std::filesystem::path working_folder_;
  // The links whose targets are being found, outermost first.
  std::vector<const Link*> chain_;
  size_t copied_bytes_ = 0;
};

}  // namespace

absl::Status ResolveLinks(Message& config, Draft& draft,
                          const std::filesystem::path& working_folder) {
  return LinkResolver(config, draft, working_folder).ResolveWithin(FieldPath());
}

int NestingDepth(const Message& message) {
  int depth = 0;
  std::vector<const FieldDescriptor*> fields;
  message.GetReflection()->ListFields(message, &fields);
  for (const FieldDescriptor* field : fields) {
    if (field->message_type() == nullptr) continue;
    for (const int index : ValueIndices(message, *field)) {
      depth =
          std::max(depth, 1 + NestingDepth(GetMessage(message, *field, index)));
    }
  }
  return depth;
}

}  // namespace sconce
