#ifndef SCONCE_TRAINER_OPTIONS_SET_FIELDS_H_
#define SCONCE_TRAINER_OPTIONS_SET_FIELDS_H_

#include <vector>

#include "absl/functional/function_ref.h"
#include "google/protobuf/message.h"

namespace sconce::internal {

// Passes each field that is set in `config`, at any depth, to `visit`, with the
// message that holds it.
inline void ForEachSetField(
    const google::protobuf::Message& config,
    absl::FunctionRef<void(const google::protobuf::Message&,
                           const google::protobuf::FieldDescriptor&)>
        visit) {
  const google::protobuf::Reflection& reflection = *config.GetReflection();
  std::vector<const google::protobuf::FieldDescriptor*> fields;
  reflection.ListFields(config, &fields);
  for (const auto* const field : fields) {
    visit(config, *field);
    if (field->message_type() == nullptr) continue;
    if (!field->is_repeated()) {
      ForEachSetField(reflection.GetMessage(config, field), visit);
      continue;
    }
    for (int i = 0; i < reflection.FieldSize(config, field); ++i)
      ForEachSetField(reflection.GetRepeatedMessage(config, field, i), visit);
  }
}

}  // namespace sconce::internal

#endif  // SCONCE_TRAINER_OPTIONS_SET_FIELDS_H_
