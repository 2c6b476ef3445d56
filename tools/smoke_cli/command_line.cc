#include "sconce/tools/smoke_cli/command_line.h"

#include <algorithm>
#include <map>

#include "absl/status/status_macros.h"
#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/strip.h"

namespace sconce::internal::smoke {
namespace {

constexpr std::string_view kUsage = R"(Usage: smoke [FLAG]...

Builds, trains, saves and reloads each model of the zoo, in a process of its own.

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

absl::Status Mistake(std::string_view cause) {
  return absl::InvalidArgumentError(absl::StrCat(cause, "; see --help"));
}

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
  return Mistake("--precision: \"" + text +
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
  return Mistake("--device: \"" + text + "\" is not cpu, cuda, cuda:N or auto");
}

absl::Status SetValue(const std::string& flag, const std::string& value,
                      CommandLine& line) {
  const auto take = [&](absl::StatusOr<std::string> parsed, std::string& into) {
    if (value.empty()) return Mistake(flag + " needs a value");
    ABSL_ASSIGN_OR_RETURN(into, std::move(parsed));
    return absl::OkStatus();
  };
  Settings& settings = line.settings;
  if (flag == "--filter") return take(value, line.filters.emplace_back());
  if (flag == "--exclude") return take(value, line.excludes.emplace_back());
  if (flag == "--json") return take(value, line.json);
  if (flag == "--junit") return take(value, line.junit);
  if (flag == "--device") return take(ParseDevice(value), settings.device);
  if (flag == "--precision") {
    return take(ParsePrecision(value), settings.precision);
  }
  if (flag == "--jobs") {
    return absl::SimpleAtoi(value, &line.jobs) && line.jobs > 0
               ? absl::OkStatus()
               : Mistake("--jobs needs a whole number above 0");
  }
  if (flag == "--list") return Mistake("--list takes no value");
  if (flag != "--timeout") return Mistake("unknown flag " + flag);
  double& seconds = settings.timeout_seconds;
  return absl::SimpleAtod(value, &seconds) && seconds > 0
             ? absl::OkStatus()
             : Mistake("--timeout needs a number of seconds above 0");
}

}  // namespace

absl::StatusOr<CommandLine> ParseCommandLine(
    std::span<const std::string> arguments) {
  CommandLine line;
  for (std::size_t i = 0; i < arguments.size(); ++i) {
    const std::string& argument = arguments[i];
    const std::size_t equals = argument.find('=');
    if (argument == "--help" || argument == "-h") {
      line.help = true;
    } else if (argument == "--list") {
      line.list = true;
    } else if (!argument.starts_with('-')) {
      return Mistake("to choose entries, write --filter=" + argument);
    } else if (equals != std::string::npos) {
      ABSL_RETURN_IF_ERROR(SetValue(argument.substr(0, equals),
                                    argument.substr(equals + 1), line));
    } else if (argument != "--") {
      const bool follows =
          i + 1 < arguments.size() && !arguments[i + 1].starts_with("--");
      ABSL_RETURN_IF_ERROR(
          SetValue(argument, follows ? arguments[++i] : "", line));
    }
  }
  if (line.list && !(line.json.empty() && line.junit.empty())) {
    return Mistake(
        "--list runs nothing, so --json and --junit have no results");
  }
  return line;
}

std::string_view Usage() { return kUsage; }

}  // namespace sconce::internal::smoke
