#include "sconce/config/testing/loading.h"

#include <stdexcept>

#include "google/protobuf/text_format.h"
#include "sconce/config/schema/printer.h"
#include "sconce/config/schema/value.h"

namespace sconce {

absl::StatusOr<TestConfig> LoadRequest(const ConfigRequest& request) {
  TestConfig config;
  absl::Status status = LoadConfig(request, &config);
  if (!status.ok()) return status;
  return config;
}

absl::StatusOr<TestConfig> Load(const std::vector<std::string>& texts,
                                const std::vector<std::string>& overrides) {
  ConfigRequest request = {.overrides = overrides,
                           .working_folder = "/project"};
  char name = 'a';
  for (const std::string& text : texts) {
    request.texts.push_back({.name = std::string(1, name++), .text = text});
  }
  return LoadRequest(request);
}

std::string Show(const absl::StatusOr<TestConfig>& config,
                 std::string_view field) {
  if (!config.ok()) return ErrorOf(config);
  const FieldDescriptor* found =
      TestConfig::descriptor()->FindFieldByName(field);
  return found->is_repeated() ||
                 TestConfig::GetReflection()->HasField(*config, found)
             ? PrintValue(*config, *found, kWholeField)
             : "unset";
}

std::string ErrorOf(const absl::StatusOr<TestConfig>& config) {
  return config.ok() ? "loaded" : std::string(config.status().message());
}

TestConfig Raw(const std::string& text) {
  TestConfig config;
  if (!google::protobuf::TextFormat::ParseFromString(text, &config)) {
    throw std::invalid_argument("not text format: " + text);
  }
  return config;
}

}  // namespace sconce
