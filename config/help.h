#ifndef SCONCE_CONFIG_HELP_H_
#define SCONCE_CONFIG_HELP_H_

#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "google/protobuf/message.h"

namespace sconce {

// Describes what `path` ("", "trainer", "model.mlp", "optimizer.lr") names:
// fields, types, defaults, bounds, enum values, a slot's components and the
// protos' comments. `config` says which component each slot holds, and need not
// be valid.
absl::StatusOr<std::string> ConfigHelp(const google::protobuf::Message& config,
                                       std::string_view path);

}  // namespace sconce

#endif  // SCONCE_CONFIG_HELP_H_
