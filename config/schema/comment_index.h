#ifndef SCONCE_CONFIG_SCHEMA_COMMENT_INDEX_H_
#define SCONCE_CONFIG_SCHEMA_COMMENT_INDEX_H_

#include <map>
#include <string>
#include <string_view>

#include "google/protobuf/descriptor.pb.h"

namespace sconce {

// This holds the comments of every proto that is linked into the program.
class CommentIndex {
 public:
  CommentIndex();

  // Returns the comment above, or else beside, the message, field, extension,
  // enum or enum value with this full name, without its slashes; or empty.
  std::string_view Find(std::string_view full_name) const;

 private:
  void AddFile(const google::protobuf::FileDescriptorProto& file);

  std::map<std::string, std::string, std::less<>> comments_;
};

}  // namespace sconce

#endif  // SCONCE_CONFIG_SCHEMA_COMMENT_INDEX_H_
