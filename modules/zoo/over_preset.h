#ifndef SCONCE_MODULES_ZOO_OVER_PRESET_H_
#define SCONCE_MODULES_ZOO_OVER_PRESET_H_

#include <string_view>
#include <vector>

#include "google/protobuf/message.h"
#include "sconce/base/status.h"
#include "sconce/config/load.h"

namespace sconce::internal {

// `config`, with the fields that it leaves unset taken from the text `preset`.
// A list is taken whole from one or the other.
template <typename Config>
Config OverPreset(const Config& config, std::string_view preset) {
  Config result = OrThrow(ParseConfig<Config>(preset));
  std::vector<const google::protobuf::FieldDescriptor*> given;
  Config::GetReflection()->ListFields(config, &given);
  for (const auto* const field : given) {
    Config::GetReflection()->ClearField(&result, field);
  }
  result.MergeFrom(config);
  return result;
}

}  // namespace sconce::internal

#endif  // SCONCE_MODULES_ZOO_OVER_PRESET_H_
