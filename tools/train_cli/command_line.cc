#include "sconce/tools/train_cli/command_line.h"

#include <algorithm>
#include <cstddef>

#include "absl/status/status_macros.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"

namespace sconce::train_cli {
namespace {

constexpr std::string_view kUsage =
    R"(Usage: train [fit|validate|test|predict] [FLAG]... [PATH=VALUE]...

  fit        Trains, validates, and tests the best checkpoint. The default.
  validate   Evaluates saved weights on the validation data.
  test       Evaluates saved weights on the test data.
  predict    Runs saved weights on new inputs, given as data.path=NEW.

  --config=FILE      A config in text format or JSON; several are merged in
                     order. Without one, fit learns the built-in digits, and
                     the other commands take the config of the run.
  --run_dir=DIR      The run's folder. An unfinished run is resumed. Without it,
                     fit makes a numbered folder under runs/.
  --checkpoint=WHICH The saved weights: best (the default), last or a path.
  --output=FILE      For predict: a .csv, .jsonl or .npy file; else it prints.
  --print_config     Prints the resolved config, and exits.
  --help=PATH        Describes a part of the config, such as trainer, model,
                     model.mlp or optimizer.lr; --help=. describes the top.
  --version          Prints the commit, the LibTorch and the devices.
  PATH=VALUE         Overrides a field: optimizer.lr=3e-4 'model.hidden=[64,64]'

Exit status: 0 done; 1 failed while running; 2 bad usage, config or input;
128+N stopped by signal N, after saving.
)";

absl::Status Mistake(std::string_view cause) {
  return absl::InvalidArgumentError(absl::StrCat(cause, "; see --help"));
}

absl::StatusOr<Command> ParseCommand(const std::string& word) {
  if (word == "fit") return Command::kFit;
  if (word == "validate") return Command::kValidate;
  if (word == "test") return Command::kTest;
  if (word == "predict") return Command::kPredict;
  if (word.ends_with(".txtpb") || word.ends_with(".json")) {
    return Mistake("to use a config, write --config=" + word);
  }
  return Mistake(absl::StrCat(
      "\"", word,
      "\" is neither fit, validate, test or predict, nor PATH=VALUE"));
}

absl::Status SetValue(const std::string& flag, const std::string& value,
                      CommandLine& line) {
  if (value.empty()) return Mistake(flag + " needs a value");
  if (flag == "--config") {
    line.configs.emplace_back(value);
  } else if (flag == "--run_dir") {
    line.run_dir = value;
  } else if (flag == "--output") {
    line.output = value;
  } else {
    line.checkpoint = value;
  }
  return absl::OkStatus();
}

// Takes the flag at `index`, and moves that past a separate value.
absl::Status ParseFlag(std::span<const std::string> arguments,
                       std::size_t& index, CommandLine& line) {
  const std::string& argument = arguments[index];
  const std::size_t equals = argument.find('=');
  const bool has_value = equals != std::string::npos;
  std::string flag = argument.substr(0, equals);
  std::string value = has_value ? argument.substr(equals + 1) : "";
  if (flag.starts_with("--"))
    std::replace(flag.begin() + 2, flag.end(), '-', '_');

  if (flag == "--help" || flag == "-h") {
    line.help = value;
  } else if (flag == "--print_config") {
    if (has_value) return Mistake("--print_config takes no value");
    line.print_config = true;
  } else if (flag == "--config" || flag == "--run_dir" ||
             flag == "--checkpoint" || flag == "--output") {
    if (!has_value && index + 1 < arguments.size() &&
        !arguments[index + 1].starts_with("--")) {
      value = arguments[++index];
    }
    return SetValue(flag, value, line);
  } else if (has_value) {
    return Mistake(absl::StrCat("unknown flag ", flag,
                                " (a config's field is set without dashes)"));
  } else {
    return Mistake("unknown flag " + flag);
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<CommandLine> ParseCommandLine(
    std::span<const std::string> arguments) {
  CommandLine line;
  bool has_command = false;
  for (std::size_t index = 0; index < arguments.size(); ++index) {
    const std::string& argument = arguments[index];
    if (argument == "--") continue;
    if (argument.starts_with('-')) {
      ABSL_RETURN_IF_ERROR(ParseFlag(arguments, index, line));
    } else if (absl::StrContains(argument, '=')) {
      line.overrides.push_back(argument);
    } else {
      ABSL_ASSIGN_OR_RETURN(line.command, ParseCommand(argument));
      if (has_command) return Mistake("there is more than one command");
      has_command = true;
    }
  }
  if (line.command == Command::kFit && !line.checkpoint.empty()) {
    return Mistake(
        "--checkpoint is for validate, test and predict; fit takes "
        "trainer.resume_from_checkpoint or model.weights");
  }
  if (line.command != Command::kPredict && !line.output.empty()) {
    return Mistake("--output is for predict");
  }
  return line;
}

std::string_view Usage() { return kUsage; }

}  // namespace sconce::train_cli
