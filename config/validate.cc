#include "sconce/config/validate.h"

#include <optional>
#include <utility>
#include <vector>

#include "sconce/config/schema/schema.h"
#include "sconce/config/schema/value.h"
#include "sconce/config/schema/violation.h"

namespace sconce {

absl::Status ValidateConfig(const Message& config) {
  const std::optional<Violation> found = FindViolation(config);
  return found ? found->path.Prefix(found->cause) : absl::OkStatus();
}

void FillDefaults(Message* config) {
  const Descriptor& type = *config->GetDescriptor();
  const Reflection& reflection = *config->GetReflection();
  std::vector<const FieldDescriptor*> fields = ChosenComponents(*config);
  for (int i = 0; i < type.field_count(); ++i) fields.push_back(type.field(i));
  for (const FieldDescriptor* field : fields) {
    if (field->message_type() == nullptr) {
      if (HasUsableDefault(*field)) {
        SetScalar(*config, *field, kWholeField, GetScalar(*config, *field));
      }
    } else if (field->is_repeated()) {
      for (int i = 0; i < reflection.FieldSize(*config, field); ++i) {
        FillDefaults(&MutableMessage(*config, *field, i));
      }
    } else if (reflection.HasField(*config, field) ||
               IsFilledWhenAbsent(*field)) {
      FillDefaults(&MutableMessage(*config, *field));
    }
  }
}

void config_internal::RegisterCheck(
    const Message& (*prototype)(),
    std::function<absl::Status(const Message&)> check) {
  AddMessageRule(prototype, std::move(check));
}

}  // namespace sconce
