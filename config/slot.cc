#include "sconce/config/slot.h"

#include <vector>

#include "absl/status/status.h"
#include "absl/strings/str_cat.h"
#include "sconce/config/schema/schema.h"

namespace sconce {

absl::StatusOr<const FieldDescriptor*> SlotChoice(const Message& slot) {
  const std::vector<const FieldDescriptor*> chosen = ChosenComponents(slot);
  if (chosen.size() == 1) return chosen.front();
  if (chosen.empty()) {
    return absl::InvalidArgumentError(absl::StrCat(
        "no component is chosen; ", DescribeComponents(*slot.GetDescriptor())));
  }
  return absl::InvalidArgumentError(
      absl::StrCat("holds both ", FieldName(*chosen[0]), " and ",
                   FieldName(*chosen[1]), ", but takes one component"));
}

bool HasSlotChoice(const Message& slot) {
  return !ChosenComponents(slot).empty();
}

}  // namespace sconce
