#ifndef SCONCE_CONFIG_PROTO_COMMENTS_H_
#define SCONCE_CONFIG_PROTO_COMMENTS_H_

#include <string_view>
#include <vector>

namespace sconce {

// Keeps a serialized FileDescriptorSet that has source comments. Generated code
// calls it before `main`, with bytes that live as long as the program.
bool RegisterProtoComments(std::string_view descriptor_set);

// Returns every set registered so far.
const std::vector<std::string_view>& RegisteredProtoComments();

}  // namespace sconce

#endif  // SCONCE_CONFIG_PROTO_COMMENTS_H_
