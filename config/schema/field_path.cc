#include "sconce/config/schema/field_path.h"

#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"

namespace sconce {

FieldPath FieldPath::Field(const FieldDescriptor& field) const {
  FieldPath path = *this;
  // Users name a map's value by its entry's path.
  if (!field.is_extension() && field.containing_type()->map_key() == nullptr) {
    absl::StrAppend(&path.text_, text_.empty() ? "" : ".", field.name());
  }
  absl::StrAppend(&path.key_, field.number(), "/");
  if (field.message_type() != nullptr) ++path.depth_;
  return path;
}

FieldPath FieldPath::Item(int index) const {
  return Entry(absl::StrCat(index));
}

FieldPath FieldPath::Entry(std::string_view map_key) const {
  FieldPath path = *this;
  absl::StrAppend(&path.text_, "[", absl::Utf8SafeCEscape(map_key), "]");
  // The size sorts item 9 before item 10, so links resolve in a list's order.
  absl::StrAppend(&path.key_, absl::Dec(map_key.size(), absl::kZeroPad3), ":",
                  absl::BytesToHexString(map_key), "/");
  return path;
}

std::string FieldPath::SiblingKey(const FieldDescriptor& field) const {
  const size_t last_step = key_.rfind('/', key_.size() - 2) + 1;
  return absl::StrCat(key_.substr(0, last_step), field.number(), "/");
}

absl::Status FieldPath::Prefix(const absl::Status& status) const {
  if (status.ok() || text_.empty()) return status;
  return {status.code(), absl::StrCat(text_, ": ", status.message())};
}

}  // namespace sconce
