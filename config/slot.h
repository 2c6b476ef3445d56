// A slot is any message with an extension range. A component's config is a
// top-level extension of its slot:
//
//   extend ModelConfig { MlpConfig mlp = 100; }
//
// A config file chooses it with `model { [sconce.mlp] { ... } }`.

#ifndef SCONCE_CONFIG_SLOT_H_
#define SCONCE_CONFIG_SLOT_H_

#include "absl/status/statusor.h"
#include "google/protobuf/descriptor.h"
#include "google/protobuf/message.h"

namespace sconce {

// Returns the one extension that `slot` holds. The error for an empty slot
// lists the extensions that are linked into the program.
absl::StatusOr<const google::protobuf::FieldDescriptor*> SlotChoice(
    const google::protobuf::Message& slot);

// Returns whether `slot` holds any extension.
bool HasSlotChoice(const google::protobuf::Message& slot);

}  // namespace sconce

#endif  // SCONCE_CONFIG_SLOT_H_
