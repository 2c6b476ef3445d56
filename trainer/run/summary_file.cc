#include "sconce/trainer/run/summary_file.h"

#include <cstdint>
#include <limits>
#include <nlohmann/json.hpp>
#include <string>

#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "sconce/base/files.h"

namespace sconce::internal {
namespace {

using Json = nlohmann::ordered_json;

RunSummary FromJson(const Json& json) {
  RunSummary summary = {.step = json.at("step"),
                        .epoch = json.at("epoch"),
                        .stop_reason = json.at("stop_reason"),
                        .signal = json.value("signal", 0),
                        .train_seconds = json.at("train_seconds")};
  for (const auto& [name, value] : json.at("metrics").items()) {
    summary.metrics[name] = value.is_null()
                                ? std::numeric_limits<double>::quiet_NaN()
                                : value.get<double>();
  }
  if (json.contains("tested_step")) {
    summary.tested_step = json.at("tested_step").get<std::int64_t>();
  }
  if (json.contains("result_step"))
    summary.result_step = json.at("result_step").get<std::int64_t>();
  return summary;
}

}  // namespace

absl::Status WriteSummary(FileSystem& files, const std::filesystem::path& path,
                          const RunSummary& summary,
                          std::uint32_t weights_crc32c) {
  Json json = {{"step", summary.step},
               {"epoch", summary.epoch},
               {"stop_reason", summary.stop_reason},
               {"train_seconds", summary.train_seconds},
               {"metrics", summary.metrics}};
  if (summary.signal != 0) json["signal"] = summary.signal;
  if (summary.tested_step) json["tested_step"] = *summary.tested_step;
  if (summary.result_step) json["result_step"] = *summary.result_step;
  json["weights_crc32c"] = weights_crc32c;
  return WriteFileAtomically(
      files, path,
      json.dump(2, ' ', false, Json::error_handler_t::replace) + "\n");
}

absl::StatusOr<RunSummary> ReadSummary(FileSystem& files,
                                       const std::filesystem::path& path) {
  constexpr std::uint64_t kMostBytes = 16 << 20;
  ABSL_ASSIGN_OR_RETURN(const std::string text,
                        ReadFile(files, path, kMostBytes));
  try {
    return FromJson(Json::parse(text));
  } catch (const Json::exception& error) {
    return absl::DataLossError(
        absl::StrCat(path.string(), ": is damaged: ", error.what()));
  }
}

}  // namespace sconce::internal
