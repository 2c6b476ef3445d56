#include "sconce/trainer/optim/group_options.h"

#include <string>
#include <vector>

#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "google/protobuf/text_format.h"
#include "sconce/config/load.h"
#include "sconce/config/print.h"
#include "sconce/config/slot.h"

namespace sconce::internal {

std::vector<std::string> OverridesOf(const ParameterGroupConfig& group,
                                     bool with_weight_decay) {
  ParameterGroupConfig named = group;
  named.clear_match();
  named.clear_set();
  named.clear_lr();
  if (!with_weight_decay) named.clear_weight_decay();
  std::vector<const google::protobuf::FieldDescriptor*> fields;
  ParameterGroupConfig::GetReflection()->ListFields(named, &fields);
  std::vector<std::string> overrides(group.set().begin(), group.set().end());
  for (const auto* const one : fields) {
    std::string value;
    google::protobuf::TextFormat::PrintFieldValueToString(named, one, -1,
                                                          &value);
    overrides.push_back(absl::StrCat(one->name(), "=", value));
  }
  return overrides;
}

absl::StatusOr<OptimizerConfig> WithOverrides(
    OptimizerConfig config, const std::vector<std::string>& overrides) {
  ABSL_ASSIGN_OR_RETURN(const auto* const choice, SlotChoice(config));
  google::protobuf::Message* const chosen =
      OptimizerConfig::GetReflection()->MutableMessage(&config, choice);
  ABSL_RETURN_IF_ERROR(LoadConfig(
      {.texts = {{.name = "optimizer", .text = PrintConfig(*chosen)}},
       .overrides = overrides},
      chosen));
  return config;
}

}  // namespace sconce::internal
