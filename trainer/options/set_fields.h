// Walks a config by reflection.

#ifndef SCONCE_TRAINER_OPTIONS_SET_FIELDS_H_
#define SCONCE_TRAINER_OPTIONS_SET_FIELDS_H_

#include <vector>

#include "absl/functional/function_ref.h"
#include "google/protobuf/message.h"

namespace sconce::internal {

// Passes `config` to `visit`, and then each message that is set in it, at any
// depth.
inline void ForEachMessage(
    const google::protobuf::Message& config,
    absl::FunctionRef<void(const google::protobuf::Message&)> visit) {
  visit(config);
  const google::protobuf::Reflection& reflection = *config.GetReflection();
  std::vector<const google::protobuf::FieldDescriptor*> fields;
  reflection.ListFields(config, &fields);
  for (const auto* const field : fields) {
    if (field->message_type() == nullptr) continue;
    if (!field->is_repeated()) {
      ForEachMessage(reflection.GetMessage(config, field), visit);
      continue;
    }
    for (int i = 0; i < reflection.FieldSize(config, field); ++i)
      ForEachMessage(reflection.GetRepeatedMessage(config, field, i), visit);
  }
}

// Passes each field that is set in those messages, with the one that holds it.
inline void ForEachSetField(
    const google::protobuf::Message& config,
    absl::FunctionRef<void(const google::protobuf::Message&,
                           const google::protobuf::FieldDescriptor&)>
        visit) {
  ForEachMessage(config, [&](const google::protobuf::Message& owner) {
    std::vector<const google::protobuf::FieldDescriptor*> fields;
    owner.GetReflection()->ListFields(owner, &fields);
    for (const auto* const field : fields) visit(owner, *field);
  });
}

}  // namespace sconce::internal

#endif  // SCONCE_TRAINER_OPTIONS_SET_FIELDS_H_
