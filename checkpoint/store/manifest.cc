#include "sconce/checkpoint/store/manifest.h"

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <limits>
#include <optional>
#include <set>

#include "absl/status/status_macros.h"
#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/strip.h"
#include "absl/strings/substitute.h"
#include "nlohmann/json.hpp"
#include "sconce/checkpoint/store/crc32c.h"

namespace sconce {
namespace {

using Json = nlohmann::json;

constexpr std::string_view kFormat = "sconce-checkpoint";
// Only a checkpoint with shards needs it, and the others are of version 1.
constexpr std::int64_t kVersion = 2;
constexpr std::string_view kSealStart = R"(  "self": )";
constexpr std::size_t kMaxParts = 4096;
constexpr std::size_t kMaxPartNameBytes = 100;

std::string Quote(std::string_view name) {
  return absl::StrCat("\"", absl::CHexEscape(name.substr(0, kMaxPartNameBytes)),
                      "\"");
}

bool IsPartName(std::string_view name) {
  return !name.empty() && name.size() <= kMaxPartNameBytes && name[0] != '.' &&
         std::ranges::all_of(name, [](char c) {
           return absl::ascii_isalnum(c) || c == '_' || c == '-' || c == '.';
         });
}

std::string PrintScore(std::optional<double> score) {
  if (!score) return "null";
  if (std::isnan(*score)) return R"("nan")";
  if (std::isinf(*score)) return *score > 0 ? R"("inf")" : R"("-inf")";
  return Json(*score).dump();
}

absl::Status BadField(std::string_view key, std::string_view expected) {
  return absl::DataLossError(
      absl::StrCat("\"", key, "\" is missing or is not ", expected));
}

// Empty unless `object` has a string under `key`.
std::string_view TextOf(const Json& object, std::string_view key) {
  const auto found = object.find(key);
  if (found == object.end() || !found->is_string()) return {};
  return found->get_ref<const std::string&>();
}

absl::StatusOr<std::int64_t> CountOf(const Json& object, std::string_view key) {
  const auto found = object.find(key);
  if (found == object.end() || !found->is_number_unsigned() ||
      found->get<std::uint64_t>() > std::numeric_limits<std::int64_t>::max()) {
    return BadField(key, "a whole number from 0 to 2^63 - 1");
  }
  return found->get<std::int64_t>();
}

absl::StatusOr<std::optional<double>> ScoreOf(const Json& root) {
  using Limits = std::numeric_limits<double>;
  const auto found = root.find("score");
  if (found != root.end() && found->is_null()) return std::nullopt;
  if (found != root.end() && found->is_number()) return found->get<double>();
  const std::string_view text = TextOf(root, "score");
  if (text == "nan") return Limits::quiet_NaN();
  if (text == "inf") return Limits::infinity();
  if (text == "-inf") return -Limits::infinity();
  return BadField("score", "a number or null");
}

absl::StatusOr<CheckpointInfo::Part> ParsePart(const Json& file) {
  std::string_view name = TextOf(file, "name");
  if (!absl::ConsumeSuffix(&name, kPartSuffix)) {
    return absl::DataLossError(absl::StrCat("lists the file ", Quote(name),
                                            ", which is not PART.safetensors"));
  }
  CheckpointInfo::Part part = {.name = std::string(name)};
  ABSL_ASSIGN_OR_RETURN(part.size, CountOf(file, "size"));
  const std::string_view crc = TextOf(file, "crc32c");
  if (crc.size() != 8 || !std::ranges::all_of(crc, absl::ascii_isxdigit) ||
      !absl::SimpleHexAtoi(crc, &part.crc32c)) {
    return BadField("crc32c", "eight hexadecimal digits");
  }
  return part;
}

absl::Status CheckSeal(std::string_view text) {
  if (text.starts_with("version https://git-lfs")) {
    return absl::DataLossError(
        "is a Git LFS pointer; `git lfs pull` fetches the file");
  }
  const std::size_t seal = text.rfind(kSealStart);
  if (seal == std::string_view::npos) {
    return absl::DataLossError(
        "does not end with its checksum: truncated, or not a checkpoint's "
        "manifest");
  }
  if (SealManifest(text.substr(0, seal)) != text) {
    return absl::DataLossError(
        "does not match its own checksum: altered or truncated");
  }
  return absl::OkStatus();
}

absl::Status CheckVersion(const Json& root) {
  if (TextOf(root, "format") != kFormat) {
    return BadField("format", Quote(kFormat));
  }
  ABSL_ASSIGN_OR_RETURN(const std::int64_t version, CountOf(root, "version"));
  if (version > kVersion) {
    return absl::UnimplementedError(
        absl::StrCat("has format version ", version, ", and this Sconce reads ",
                     "up to version ", kVersion, "; use a newer one"));
  }
  return version == 0 ? BadField("version", "above 0") : absl::OkStatus();
}

}  // namespace

absl::Status CheckManifest(const CheckpointInfo& info) {
  if (info.step < 0 || info.epoch < 0) {
    return absl::InvalidArgumentError(absl::StrCat(
        "step ", info.step, " and epoch ", info.epoch, " must be 0 or more"));
  }
  if (info.parts.size() > kMaxParts) {
    return absl::InvalidArgumentError(absl::StrCat(
        info.parts.size(), " parts are more than the limit of ", kMaxParts));
  }
  std::set<std::string_view> names;
  for (const CheckpointInfo::Part& part : info.parts) {
    if (!IsPartName(part.name)) {
      return absl::InvalidArgumentError(absl::StrCat(
          Quote(part.name), " cannot name a part: use 1 to ", kMaxPartNameBytes,
          " letters, digits, '_', '-' and, after the start, '.'"));
    }
    if (!names.insert(part.name).second) {
      return absl::InvalidArgumentError(
          absl::StrCat("the part ", Quote(part.name), " is listed twice"));
    }
  }
  return absl::OkStatus();
}

bool ResemblesManifest(std::string_view text) {
  return absl::StrContains(text, kFormat) ||
         (absl::StrContains(text, kSealStart) &&
          absl::StrContains(text, "crc32c")) ||
         !Json::accept(text);
}

std::string SealManifest(std::string_view body) {
  return absl::Substitute("$0$1{\"size\": $2, \"crc32c\": \"$3\"}\n}\n", body,
                          kSealStart, body.size(),
                          absl::Hex(Crc32c(body), absl::kZeroPad8));
}

std::string PrintManifest(const CheckpointInfo& info) {
  const auto print_part = [](std::string* out, const auto& part) {
    absl::SubstituteAndAppend(
        out, "\n    {\"name\": \"$0$1\", \"size\": $2, \"crc32c\": \"$3\"}",
        part.name, kPartSuffix, part.size,
        absl::Hex(part.crc32c, absl::kZeroPad8));
  };
  return SealManifest(absl::Substitute(
      R"({
  "format": "$0",
  "version": $1,
  "step": $2,
  "epoch": $3,
  "score": $4,$6$7
  "files": [$5
  ],
)",
      kFormat, info.shards > 0 ? kVersion : 1, info.step, info.epoch,
      PrintScore(info.score), absl::StrJoin(info.parts, ",", print_part),
      info.result_step.has_value()
          ? absl::StrCat("\n  \"result_step\": ", *info.result_step, ",")
          : "",
      info.shards > 0 ? absl::StrCat("\n  \"shards\": ", info.shards, ",")
                      : ""));
}

absl::StatusOr<CheckpointInfo> ParseManifest(std::string_view text) {
  // The seal comes first, or a changed digit could pass for a newer version.
  ABSL_RETURN_IF_ERROR(CheckSeal(text));
  const Json root = Json::parse(text, nullptr, /*allow_exceptions=*/false);
  if (!root.is_object()) return absl::DataLossError("is not a JSON object");
  ABSL_RETURN_IF_ERROR(CheckVersion(root));

  CheckpointInfo info;
  ABSL_ASSIGN_OR_RETURN(info.step, CountOf(root, "step"));
  ABSL_ASSIGN_OR_RETURN(info.epoch, CountOf(root, "epoch"));
  ABSL_ASSIGN_OR_RETURN(info.score, ScoreOf(root));
  if (root.contains("result_step")) {
    ABSL_ASSIGN_OR_RETURN(info.result_step, CountOf(root, "result_step"));
  }
  if (root.at("version") == kVersion) {
    ABSL_ASSIGN_OR_RETURN(info.shards, CountOf(root, "shards"));
  }
  const auto files = root.find("files");
  if (files == root.end() || !files->is_array()) {
    return BadField("files", "a list");
  }
  for (const Json& file : *files) {
    ABSL_ASSIGN_OR_RETURN(info.parts.emplace_back(), ParsePart(file));
  }
  if (const absl::Status valid = CheckManifest(info); !valid.ok()) {
    return absl::DataLossError(valid.message());
  }
  return info;
}

}  // namespace sconce
