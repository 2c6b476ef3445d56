#include "sconce/config/sweep.h"

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <initializer_list>
#include <set>
#include <string_view>
#include <utility>

#include "absl/status/status.h"
#include "absl/status/status_macros.h"
#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "sconce/config/merge/lookup.h"
#include "sconce/config/parse/syntax.h"
#include "sconce/config/schema/config_limits.h"
#include "sconce/config/validate.h"

namespace sconce {
namespace {

absl::Status CheckSweep(const SweepConfig& sweep) {
  std::set<std::string_view> paths;
  size_t runs = 1;
  for (const SweepConfig::Axis& axis : sweep.axis()) {
    ABSL_RETURN_IF_ERROR(ParsePath(axis.path()).status());
    const auto error = [&](std::string_view cause) {
      return absl::InvalidArgumentError(
          absl::StrCat("the sweep over ", Excerpt(axis.path()), " ", cause));
    };
    if (absl::StrContains(axis.path(), '='))
      return error("has '=' in its path");
    if (!paths.insert(axis.path()).second) return error("is listed twice");
    std::set<std::string_view> values;
    for (const std::string& value : axis.values()) {
      if (!values.insert(absl::StripAsciiWhitespace(value)).second) {
        return error(absl::StrCat("lists ", Excerpt(value), " twice"));
      }
    }
    runs *= values.size();
    if (runs > kMaxSweepRuns) {
      return error(
          absl::StrCat("passes the limit of ", kMaxSweepRuns, " combinations"));
    }
  }
  return SweepMode(sweep).status();
}

// FNV-1a. Folders outlive the program, so the hash must never change.
std::uint64_t StableHash(std::string_view text) {
  std::uint64_t hash = 0xCBF29CE484222325;
  for (const char c : text) {
    hash = (hash ^ static_cast<std::uint8_t>(c)) * 0x100000001B3;
  }
  return hash;
}

// Keeps letters, digits, '.' and '-', and puts '_' between their runs.
std::string SafeName(std::string_view text) {
  std::string spaced(text);
  std::ranges::replace_if(
      spaced,
      [](char c) { return !absl::ascii_isalnum(c) && c != '.' && c != '-'; },
      ' ');
  return absl::StrJoin(absl::StrSplit(spaced, ' ', absl::SkipEmpty()), "_");
}

std::string FolderName(std::vector<std::string> overrides) {
  constexpr size_t kMaxReadableBytes = 80;
  constexpr int kDroppedHashBits = 16;
  std::ranges::sort(overrides);
  std::string readable;
  std::string exact;
  for (const std::string_view text : overrides) {
    const std::string_view path = text.substr(0, text.find('='));
    absl::StrAppend(&readable, readable.empty() ? "" : ",",
                    SafeName(path.substr(path.rfind('.') + 1)), "=",
                    SafeName(text.substr(path.size() + 1)));
    absl::StrAppend(&exact, text.size(), ":", text);
  }
  // A leading '-' would read as a flag.
  readable.erase(0, readable.find_first_not_of('-'));
  return absl::StrCat(
      readable.substr(0, kMaxReadableBytes), "-",
      absl::Hex(StableHash(exact) >> kDroppedHashBits, absl::kZeroPad12));
}

enum class Standing : std::uint8_t { kRanked, kNan, kNoMetric, kFailed };

// Lower is better.
std::pair<Standing, double> ScoreOf(const SweepConfig& sweep,
                                    const SweepResult& result) {
  if (!result.metrics.ok()) return {Standing::kFailed, 0};
  const auto found = result.metrics->find(sweep.metric());
  if (found == result.metrics->end()) return {Standing::kNoMetric, 0};
  const double value = found->second;
  if (std::isnan(value)) return {Standing::kNan, 0};
  const bool highest_first =
      SweepMode(sweep).value_or(SweepConfig::MIN) == SweepConfig::MAX;
  return {Standing::kRanked, highest_first ? -value : value};
}

std::vector<std::string> TableRow(const SweepConfig& sweep,
                                  const SweepResult& result, size_t rank) {
  const Standing standing = ScoreOf(sweep, result).first;
  std::vector<std::string> row = {"-", "nan"};
  std::string note;
  if (standing == Standing::kRanked) {
    row = {absl::StrCat(rank),
           absl::StrCat(result.metrics->at(sweep.metric()))};
  } else if (standing == Standing::kNoMetric) {
    row[1] = "missing";
    std::vector<std::string_view> names;
    for (const auto& [name, value] : *result.metrics) names.push_back(name);
    note =
        names.empty() ? "has no metrics" : "has " + absl::StrJoin(names, ", ");
  } else if (standing == Standing::kFailed) {
    row[1] = "failed";
    note =
        absl::StrReplaceAll(result.metrics.status().message(), {{"\n", " "}});
  }
  for (const SweepConfig::Axis& axis : sweep.axis()) {
    const std::string lead = axis.path() + "=";
    row.emplace_back();
    for (const std::string_view text : result.run.overrides) {
      if (text.starts_with(lead))
        row.back() = Excerpt(text.substr(lead.size()));
    }
  }
  row.push_back(result.run.folder);
  row.push_back(note);
  return row;
}

}  // namespace

absl::StatusOr<SweepConfig::Mode> SweepMode(const SweepConfig& sweep) {
  if (sweep.has_mode()) return sweep.mode();
  std::string_view name = sweep.metric();
  name.remove_prefix(name.rfind('/') + 1);
  const auto is_one_of = [&](std::initializer_list<std::string_view> names) {
    return std::ranges::count(names, name) > 0;
  };
  const bool is_top_k =
      name.starts_with("top_") &&
      std::ranges::all_of(name.substr(4), absl::ascii_isdigit);
  if (is_top_k ||
      is_one_of({"accuracy", "precision", "recall", "f1", "auroc", "r2"})) {
    return SweepConfig::MAX;
  }
  const bool is_loss = (name.starts_with("loss_") || name.ends_with("_loss")) &&
                       !name.starts_with("neg");
  if (is_loss || is_one_of({"loss", "rmse", "mae", "perplexity"})) {
    return SweepConfig::MIN;
  }
  return absl::InvalidArgumentError(
      absl::StrCat("set sweep.mode to MIN or MAX, to say which end of ",
                   Excerpt(sweep.metric()), " is best"));
}

absl::StatusOr<std::vector<SweepRun>> ExpandSweep(const SweepConfig& sweep) {
  ABSL_RETURN_IF_ERROR(ValidateConfig(sweep));
  ABSL_RETURN_IF_ERROR(CheckSweep(sweep));
  std::vector<SweepRun> runs(1);
  for (const SweepConfig::Axis& axis : sweep.axis()) {
    std::vector<SweepRun> longer;
    for (const SweepRun& run : runs) {
      for (const std::string& value : axis.values()) {
        longer.push_back(run);
        longer.back().overrides.push_back(
            absl::StrCat(axis.path(), "=", absl::StripAsciiWhitespace(value)));
      }
    }
    runs = std::move(longer);
  }
  std::set<std::string_view> folders;
  for (SweepRun& run : runs) {
    run.folder = FolderName(run.overrides);
    if (!folders.insert(run.folder).second) {
      return absl::InvalidArgumentError(
          absl::StrCat("two combinations would share the folder ", run.folder));
    }
  }
  return runs;
}

std::vector<SweepResult> RankSweep(const SweepConfig& sweep,
                                   std::vector<SweepResult> results) {
  std::ranges::stable_sort(results, {}, [&](const SweepResult& result) {
    return ScoreOf(sweep, result);
  });
  return results;
}

std::string RankedSweepTable(const SweepConfig& sweep,
                             const std::vector<SweepResult>& results) {
  std::vector<std::string> header = {"rank", sweep.metric()};
  for (const SweepConfig::Axis& axis : sweep.axis()) {
    header.push_back(axis.path());
  }
  header.insert(header.end(), {"folder", ""});
  std::vector<std::vector<std::string>> rows = {header};
  for (const SweepResult& result : RankSweep(sweep, results)) {
    rows.push_back(TableRow(sweep, result, rows.size()));
  }
  std::vector<size_t> widths(header.size());
  for (const std::vector<std::string>& row : rows) {
    for (size_t i = 0; i < row.size(); ++i) {
      widths[i] = std::max(widths[i], row[i].size());
    }
  }
  std::string table;
  for (const std::vector<std::string>& row : rows) {
    for (size_t i = 0; i < row.size(); ++i) {
      table += row[i];
      table.append(widths[i] + 2 - row[i].size(), ' ');
    }
    absl::StripTrailingAsciiWhitespace(&table);
    table += '\n';
  }
  return table;
}

}  // namespace sconce
