#include "sconce/config/print.h"

#include "absl/strings/str_cat.h"
#include "sconce/config/schema/config_limits.h"
#include "sconce/config/schema/printer.h"

namespace sconce {

std::string PrintConfig(const Message& config) {
  const std::string text = PrintFields(config);
  return text.size() > kMaxConfigBytes ? absl::StrCat(kLargeConfigLine, text)
                                       : text;
}

}  // namespace sconce
