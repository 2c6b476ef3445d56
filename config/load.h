// LoadConfig builds a config from files and overrides. docs/config.md gives the
// language.

#ifndef SCONCE_CONFIG_LOAD_H_
#define SCONCE_CONFIG_LOAD_H_

#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "google/protobuf/message.h"

namespace sconce {

// This is a config in text format or JSON that is not in a file.
struct ConfigSource {
  // Stands for the file's name in errors.
  std::string name;
  std::string text;
};

// These are merged in this order.
struct ConfigRequest {
  std::vector<ConfigSource> texts;
  std::vector<std::filesystem::path> files;
  // Each is "path=value".
  std::vector<std::string> overrides;
  // The relative paths in all three, and those that are a field's default,
  // start here. Empty means the process's current folder.
  std::filesystem::path working_folder;
};

// Merges what `request` lists, resolves links, fills in defaults and validates.
// Replaces `*config` on success and leaves it alone otherwise. An error names
// the file and line, or the override, and the field.
absl::Status LoadConfig(const ConfigRequest& request,
                        google::protobuf::Message* config);

// Calls LoadConfig for one text.
template <typename Config>
absl::StatusOr<Config> ParseConfig(std::string_view text) {
  Config config;
  absl::Status status = LoadConfig(
      {.texts = {{.name = "config", .text = std::string(text)}}}, &config);
  if (!status.ok()) return status;
  return config;
}

}  // namespace sconce

#endif  // SCONCE_CONFIG_LOAD_H_
