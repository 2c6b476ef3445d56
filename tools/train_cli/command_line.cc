#include "sconce/tools/train_cli/command_line.h"

#include "absl/status/status_macros.h"
#include "absl/strings/match.h"
#include "sconce/tools/flags/flags.h"

namespace sconce::train_cli {
namespace {

using internal::UsageError;

constexpr std::string_view kUsage =
    R"(Usage: train [fit|validate|test|predict|export] [FLAG]... [PATH=VALUE]...

  fit        Trains, validates, and tests the run's result. The default.
  validate   Evaluates saved weights on the validation data.
  test       Evaluates saved weights on the test data.
  predict    Runs saved weights on new inputs, given as data.path=NEW.
  export     Writes saved weights to --output, a .onnx file or a new folder.

  --config=FILE      A config in text format or JSON; several are merged in
                     order. Without one, fit learns the built-in digits, and
                     the other commands take the config of the run.
  --run_dir=DIR      The run's folder. An unfinished run is resumed. Without it,
                     fit makes a numbered folder under runs/.
  --checkpoint=WHICH The saved weights: best (the default), last or a path.
  --output=FILE      For predict: a .csv, .jsonl or .npy file; else it prints.
  --format=NAME      For export: onnx, transformers (takes --dtype) or peft.
  --print_config     Prints the resolved config, and exits.
  --help=PATH        Describes a part of the config, such as trainer, model,
                     model.mlp or optimizer.lr; --help=. describes the top.
  --version          Prints the commit, the LibTorch and the devices.
  PATH=VALUE         Overrides a field: optimizer.lr=3e-4 'model.hidden=[64,64]'

Exit status: 0 done; 1 failed while running; 2 bad usage, config or input;
128+N stopped by signal N, after saving.
)";

absl::StatusOr<Command> ParseCommand(const std::string& word) {
  if (word == "fit") return Command::kFit;
  if (word == "validate") return Command::kValidate;
  if (word == "test") return Command::kTest;
  if (word == "predict") return Command::kPredict;
  if (word == "export") return Command::kExport;
  if (word.ends_with(".txtpb") || word.ends_with(".json")) {
    return UsageError("to use a config, write --config=", word);
  }
  return UsageError(
      "\"", word,
      "\" is neither fit, validate, test, predict or export, nor PATH=VALUE");
}

}  // namespace

absl::StatusOr<CommandLine> ParseCommandLine(
    std::span<const std::string> arguments) {
  constexpr char kUnknown[] =
      "unknown flag $0 (a config's field is set without dashes)";
  CommandLine line;
  const std::vector<internal::Flag> flags = {
      {"--config", &line.configs},
      {"--run_dir", &line.run_dir},
      {"--checkpoint", &line.checkpoint},
      {"--output", &line.output},
      {"--format", &line.format},
      {"--dtype", &line.dtype},
      {"--print_config", &line.print_config},
      {"--help", &line.help}};
  ABSL_ASSIGN_OR_RETURN(const auto words,
                        internal::ParseFlags(arguments, flags, kUnknown));
  bool has_command = false;
  for (const std::string& word : words) {
    if (absl::StrContains(word, '=')) {
      line.overrides.push_back(word);
    } else {
      ABSL_ASSIGN_OR_RETURN(line.command, ParseCommand(word));
      if (has_command) return UsageError("there is more than one command");
      has_command = true;
    }
  }
  if (line.command == Command::kFit && !line.checkpoint.empty()) {
    return UsageError(
        "--checkpoint is for validate, test, predict and export; fit takes "
        "trainer.resume_from_checkpoint or model.weights");
  }
  if (line.command == Command::kExport) return line;
  if (line.command != Command::kPredict && !line.output.empty()) {
    return UsageError("--output is for predict and export");
  }
  if (!line.format.empty() || !line.dtype.empty())
    return UsageError("--format and --dtype are for export");
  return line;
}

std::string_view Usage() { return kUsage; }

}  // namespace sconce::train_cli
