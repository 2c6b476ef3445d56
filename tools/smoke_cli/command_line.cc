#include "sconce/tools/smoke_cli/command_line.h"

#include <algorithm>
#include <cmath>
#include <map>

#include "absl/status/status_macros.h"
#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/strip.h"
#include "sconce/tools/flags/flags.h"

namespace sconce::internal::smoke {
namespace {

constexpr std::string_view kUsage = R"(Usage: smoke [FLAG]...

Builds, trains, saves and reloads each model of the zoo, in a process of its own.

  --model=FILE...    Tries these .pt2 files in place of the zoo, each on the example
                     that it holds, and with NAME.eval.pt2 if that lies beside it.
  --filter=WORD      Takes the entries whose names contain WORD. May be repeated.
  --exclude=WORD     Leaves out those whose names contain WORD. May be repeated.
  --device=DEVICE    cpu, cuda, cuda:N, or auto (the default): a GPU if any.
  --precision=P      fp32 (the default), fp64, bf16_mixed or fp16_mixed.
  --timeout=SECONDS  Fails an entry that takes longer. The default is 60.
  --jobs=N           Tries N entries at a time. The default is 1.
  --list             Prints the entries' names, and runs none.
  --json=FILE        Writes the results as JSON.
  --junit=FILE       Writes them as JUnit XML.
  --version          Prints the commit, the LibTorch and the devices.

Exit status: 0 all passed; 1 an entry failed; 2 bad usage, a missing device, or
a filter that matches nothing.
)";

absl::StatusOr<std::string> ParsePrecision(const std::string& text) {
  // Lightning's spellings too.
  const std::map<std::string, std::vector<std::string>> spellings = {
      {"fp32", {"32", "32_true"}},
      {"fp64", {"64", "64_true"}},
      {"bf16_mixed", {"bf16"}},
      {"fp16_mixed", {"16", "16_mixed"}}};
  const std::string word =
      absl::StrReplaceAll(absl::AsciiStrToLower(text), {{"-", "_"}});
  for (const auto& [name, others] : spellings) {
    if (word == name || std::ranges::count(others, word) > 0) return name;
  }
  return UsageError("--precision: \"" + text +
                    "\" is not fp32, fp64, bf16_mixed or fp16_mixed");
}

absl::StatusOr<std::string> ParseDevice(const std::string& text) {
  std::string word = absl::AsciiStrToLower(text);
  if (word == "cpu" || word == "cuda" || word == "auto") return word;
  std::string_view number = word;
  int index = 0;
  if (absl::ConsumePrefix(&number, "cuda:") &&
      absl::SimpleAtoi(number, &index) && index >= 0 && index < 128) {
    return absl::StrCat("cuda:", index);
  }
  return UsageError("--device: \"" + text +
                    "\" is not cpu, cuda, cuda:N or auto");
}

}  // namespace

absl::StatusOr<CommandLine> ParseCommandLine(
    std::span<const std::string> arguments) {
  CommandLine line;
  auto& [device, precision, seconds] = line.settings;
  std::string timeout = absl::StrCat(seconds);
  std::string jobs = absl::StrCat(line.jobs);
  const std::vector<Flag> flags = {{"--model", &line.models},
                                   {"--filter", &line.filters},
                                   {"--exclude", &line.excludes},
                                   {"--device", &device},
                                   {"--precision", &precision},
                                   {"--timeout", &timeout},
                                   {"--jobs", &jobs},
                                   {"--json", &line.json},
                                   {"--junit", &line.junit},
                                   {"--list", &line.list},
                                   {"--help", &line.help}};
  ABSL_ASSIGN_OR_RETURN(const auto words, ParseFlags(arguments, flags));
  if (!words.empty() && line.models.empty())
    return UsageError("to choose entries, write --filter=", words.front());
  line.models.insert(line.models.end(), words.begin(), words.end());
  ABSL_ASSIGN_OR_RETURN(device, ParseDevice(device));
  ABSL_ASSIGN_OR_RETURN(precision, ParsePrecision(precision));
  if (!absl::SimpleAtod(timeout, &seconds) || std::isnan(seconds) ||
      seconds <= 0)
    return UsageError("--timeout needs a number of seconds above 0");
  if (!absl::SimpleAtoi(jobs, &line.jobs) || line.jobs <= 0)
    return UsageError("--jobs needs a whole number above 0");
  if (line.list && !(line.json.empty() && line.junit.empty())) {
    return UsageError(
        "--list runs nothing, so --json and --junit have no results");
  }
  return line;
}

std::string_view Usage() { return kUsage; }

}  // namespace sconce::internal::smoke
