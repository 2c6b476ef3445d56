#include <cstddef>
#include <cstdint>
#include <cstdlib>
#include <string>
#include <string_view>

#include "absl/status/status.h"
#include "absl/strings/str_cat.h"
#include "sconce/checkpoint/store/manifest.h"

namespace sconce {
namespace {

void Require(bool condition) {
  if (!condition) std::abort();
}

void Parse(std::string_view text) {
  const absl::StatusOr<CheckpointInfo> info = ParseManifest(text);
  if (!info.ok()) {
    Require(absl::IsDataLoss(info.status()) ||
            absl::IsUnimplemented(info.status()));
    return;
  }
  for (const CheckpointInfo::Part& part : info->parts) {
    Require(part.name.find_first_of(std::string_view("/\0", 2)) ==
            std::string::npos);
  }
  const std::string printed = PrintManifest(*info);
  const absl::StatusOr<CheckpointInfo> again = ParseManifest(printed);
  Require(again.ok() && PrintManifest(*again) == printed);
}

}  // namespace
}  // namespace sconce

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data,
                                      std::size_t size) {
  const std::string_view input(reinterpret_cast<const char*>(data), size);
  sconce::Parse(input);
  // Only with a true checksum do mutations get past the first check.
  sconce::Parse(sconce::SealManifest(input));
  // A later member overrides an earlier one, so with no corpus a short input
  // still reaches each field.
  constexpr std::string_view kStart =
      R"({"format":"sconce-checkpoint","version":1,"step":1,"epoch":0,)"
      R"("score":null,"files":[{"name":"a.safetensors","size":1,)"
      R"("crc32c":"00000000")";
  sconce::Parse(sconce::SealManifest(absl::StrCat(kStart, input, "}],")));
  sconce::Parse(sconce::SealManifest(absl::StrCat(kStart, "}],", input, ",")));
  return 0;
}
