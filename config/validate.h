// These functions apply the defaults and rules that a config proto declares.

#ifndef SCONCE_CONFIG_VALIDATE_H_
#define SCONCE_CONFIG_VALIDATE_H_

#include <functional>

#include "absl/status/status.h"
#include "google/protobuf/message.h"

namespace sconce {

// Checks `config` and every message in it against its FieldRules and its
// registered checks. Also refuses NaN, infinities, unknown enum numbers and a
// slot with two components. The error starts with the field's path, such as
// "model.hidden[1]".
absl::Status ValidateConfig(const google::protobuf::Message& config);

// Sets each unset field that declares a default and is in no oneof, at any
// depth. It makes an absent message for the sake of its defaults, unless that
// is a slot, is in a oneof, is recursive, or has a required field or a oneof.
void FillDefaults(google::protobuf::Message* config);

namespace config_internal {

void RegisterCheck(
    const google::protobuf::Message& (*prototype)(),
    std::function<absl::Status(const google::protobuf::Message&)> check);

}  // namespace config_internal

// Adds a rule that spans fields. ValidateConfig runs it on each `Config` whose
// fields are valid, and puts that message's path before the error. Call it
// before `main`:
//
//   const bool kChecked = RegisterConfigCheck<RangeConfig>(CheckRange);
template <typename Config>
bool RegisterConfigCheck(absl::Status (*check)(const Config&)) {
  config_internal::RegisterCheck(
      []() -> const google::protobuf::Message& {
        return Config::default_instance();
      },
      [check](const google::protobuf::Message& config) {
        return check(static_cast<const Config&>(config));
      });
  return true;
}

}  // namespace sconce

#endif  // SCONCE_CONFIG_VALIDATE_H_
