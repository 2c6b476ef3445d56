#ifndef SCONCE_CONFIG_SCHEMA_FIELD_PATH_H_
#define SCONCE_CONFIG_SCHEMA_FIELD_PATH_H_

#include <string>
#include <string_view>

#include "absl/status/status.h"
#include "sconce/config/schema/schema.h"

namespace sconce {

// A path says where a value lies in a config. The default one is the root.
class FieldPath {
 public:
  FieldPath Field(const FieldDescriptor& field) const;
  FieldPath Item(int index) const;
  FieldPath Entry(std::string_view map_key) const;

  // Returns the `key` of another field of the message that holds this one.
  std::string SiblingKey(const FieldDescriptor& field) const;

  // Returns it as an override writes it, without components: "model.hidden[1]".
  const std::string& text() const { return text_; }

  // Names one place, unlike `text`. Each step ends in '/', so the keys of all
  // that lies inside this place start with this key.
  const std::string& key() const { return key_; }

  // Counts the messages around and at this place, less the root.
  int depth() const { return depth_; }

  // Returns `status` with this path before its message.
  absl::Status Prefix(const absl::Status& status) const;

 private:
  std::string text_;
  std::string key_;
  int depth_ = 0;
};

}  // namespace sconce

#endif  // SCONCE_CONFIG_SCHEMA_FIELD_PATH_H_
