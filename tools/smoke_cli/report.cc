#include "sconce/tools/smoke_cli/report.h"

#include <algorithm>
#include <cstdint>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_replace.h"

namespace sconce::internal::smoke {
namespace {

constexpr char kRow[] = "%-*s  %10s  %8s  %9s  %s\n";

std::int64_t Failures(std::span<const Result> results) {
  return std::ssize(results) - std::ranges::count_if(results, &Result::passed);
}

double Seconds(std::span<const Result> results) {
  double sum = 0;
  for (const Result& result : results) sum += result.seconds;
  return sum;
}

std::string Measured(double value) {
  return value > 0 ? absl::StrFormat("%.3f", value) : "-";
}

// XML has no way to write most control characters.
std::string Escaped(const std::string& text) {
  std::string valid = nlohmann::json::parse(Dump(text));
  std::erase_if(valid, [](unsigned char c) { return c < ' ' && c != '\n'; });
  return absl::StrReplaceAll(valid, {{"&", "&amp;"},
                                     {"<", "&lt;"},
                                     {">", "&gt;"},
                                     {"\"", "&quot;"},
                                     {"\n", "&#10;"}});
}

}  // namespace

std::string TableHeading(int name_width) {
  return absl::StrFormat(kRow, name_width, "entry", "parameters", "step ms",
                         "peak MiB", "result");
}

std::string TableRow(const Result& result, int name_width) {
  return absl::StrFormat(
      kRow, name_width, result.name, absl::StrCat(result.parameters),
      Measured(result.step_seconds * 1e3),
      Measured(static_cast<double>(result.peak_memory_bytes) / (1 << 20)),
      result.passed() ? "ok" : "FAILED: " + result.failed_check);
}

std::string Summary(const Settings& settings, std::span<const Result> results) {
  std::string text = "\n";
  for (const Result& result : results) {
    if (result.passed()) continue;
    absl::StrAppend(&text, result.name, ": ", result.failed_check, ": ",
                    absl::StrReplaceAll(result.error, {{"\n", "\n  "}}), "\n");
  }
  const std::int64_t failures = Failures(results);
  return text + absl::StrFormat("%d passed, %d failed on %s in %s (%.1f s)\n",
                                std::ssize(results) - failures, failures,
                                settings.device, settings.precision,
                                Seconds(results));
}

std::string AsJson(const Settings& settings, std::span<const Result> results) {
  nlohmann::json entries = nlohmann::json::array();
  for (const Result& result : results) {
    nlohmann::json& entry = entries.emplace_back(result);
    entry["passed"] = result.passed();
    for (const char* const check : kChecks) {
      entry["checks"].emplace(check, "skipped");
    }
  }
  return Dump({{"device", settings.device},
               {"precision", settings.precision},
               {"passed", std::ssize(results) - Failures(results)},
               {"failed", Failures(results)},
               {"entries", entries}},
              2) +
         "\n";
}

std::string AsJunit(const Settings& settings, std::span<const Result> results) {
  const std::string suite =
      absl::StrCat("smoke.", settings.device, ".", settings.precision);
  std::string xml = absl::StrFormat(
      "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<testsuites>\n"
      "  <testsuite name=\"%s\" tests=\"%d\" failures=\"%d\" errors=\"0\" "
      "time=\"%.3f\">\n",
      suite, results.size(), Failures(results), Seconds(results));
  for (const Result& result : results) {
    absl::StrAppendFormat(
        &xml, R"(    <testcase classname="%s" name="%s" time="%.3f">)", suite,
        Escaped(result.name), result.seconds);
    if (!result.passed()) {
      absl::StrAppendFormat(
          &xml, R"(<failure type="%s" message="%s">%s</failure>)",
          result.failed_check,
          Escaped(result.error.substr(0, result.error.find('\n'))),
          Escaped(result.error));
    }
    xml += "</testcase>\n";
  }
  return xml + "  </testsuite>\n</testsuites>\n";
}

}  // namespace sconce::internal::smoke
