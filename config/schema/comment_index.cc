#include "sconce/config/schema/comment_index.h"

#include <optional>
#include <span>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "sconce/config/proto_comments.h"
#include "sconce/config/schema/schema.h"
#include "sconce/config/schema/value.h"

namespace sconce {
namespace {

using ::google::protobuf::EnumDescriptorProto;
using ::google::protobuf::FileDescriptorProto;

// The full name of what a source location's `path` leads to. The path is pairs
// of a field's number and an index, through descriptor.proto's messages.
std::optional<std::string> FullNameAt(const FileDescriptorProto& file,
                                      std::span<const int> path) {
  if (path.empty() || path.size() % 2 != 0) return std::nullopt;
  std::string scope = file.package();
  std::string full_name;
  const Message* at = &file;
  for (; !path.empty(); path = path.subspan(2)) {
    const FieldDescriptor* list =
        at->GetDescriptor()->FindFieldByNumber(path[0]);
    if (list == nullptr || !list->is_repeated() ||
        list->message_type() == nullptr) {
      return std::nullopt;
    }
    at = &GetMessage(*at, *list, path[1]);
    const FieldDescriptor* name = at->GetDescriptor()->FindFieldByName("name");
    if (name == nullptr) return std::nullopt;
    full_name = absl::StrCat(scope, scope.empty() ? "" : ".",
                             std::get<std::string>(GetScalar(*at, *name)));
    // An enum's values are its siblings.
    if (at->GetDescriptor() != EnumDescriptorProto::descriptor()) {
      scope = full_name;
    }
  }
  return full_name;
}

}  // namespace

CommentIndex::CommentIndex() {
  for (const std::string_view bytes : RegisteredProtoComments()) {
    google::protobuf::FileDescriptorSet files;
    if (!files.ParseFromString(bytes)) continue;
    for (const FileDescriptorProto& file : files.file()) AddFile(file);
  }
}

void CommentIndex::AddFile(const FileDescriptorProto& file) {
  for (const auto& location : file.source_code_info().location()) {
    const std::string_view comment = location.has_leading_comments()
                                         ? location.leading_comments()
                                         : location.trailing_comments();
    if (comment.empty()) continue;
    const std::vector<int> path(location.path().begin(), location.path().end());
    if (const auto name = FullNameAt(file, path)) {
      comments_[*name] = absl::StrReplaceAll(
          absl::StripAsciiWhitespace(comment), {{"\n ", "\n"}});
    }
  }
}

std::string_view CommentIndex::Find(std::string_view full_name) const {
  const auto found = comments_.find(full_name);
  return found == comments_.end() ? std::string_view() : found->second;
}

}  // namespace sconce
