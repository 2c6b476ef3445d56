// Loads any bytes as config files and overrides. An input is parts between form
// feeds: one that starts with '@' is an override, and any other a file in text
// format or JSON. Whatever loads must print and load back to the same config.

#include <cstddef>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <string>
#include <string_view>

#include "absl/strings/match.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "sconce/base/text_decoder.h"
#include "sconce/config/diff.h"
#include "sconce/config/load.h"
#include "sconce/config/print.h"
#include "sconce/config/schema/config_limits.h"
#include "sconce/config/testing/config.pb.h"

namespace sconce {
namespace {

void Require(bool holds, const std::string& evidence) {
  if (holds) return;
  std::fputs(evidence.c_str(), stderr);
  std::abort();
}

// A base would be one of this machine's files. JSON can escape the word.
bool MayNameBaseFile(std::string_view bytes) {
  const std::string text = internal::DecodeText(bytes).value_or("");
  return absl::StrContains(text, "base") || absl::StrContains(text, "\\u006") ||
         absl::StrContains(text, "\\u007");
}

void LoadAndReload(std::string_view input) {
  ConfigRequest request = {.working_folder = "/no/such/folder"};
  for (std::string_view part : absl::StrSplit(input, '\f')) {
    if (absl::ConsumePrefix(&part, "@")) {
      request.overrides.emplace_back(part);
    } else if (!MayNameBaseFile(part)) {
      request.texts.push_back({.name = "input", .text = std::string(part)});
    }
  }
  TestConfig config;
  const absl::Status status = LoadConfig(request, &config);
  if (!status.ok()) {
    Require(!absl::StrContains(status.message(), '\n'), status.ToString());
    return;
  }
  const std::string text = PrintConfig(config);
  if (text.size() > kMaxConfigBytes) return;
  const absl::StatusOr<TestConfig> again = ParseConfig<TestConfig>(text);
  Require(again.ok(), again.status().ToString());
  Require(PrintConfig(*again) == text && DiffConfigs(config, *again).empty(),
          text);
}

}  // namespace
}  // namespace sconce

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, size_t size) {
  sconce::LoadAndReload({reinterpret_cast<const char*>(data), size});
  return 0;
}
