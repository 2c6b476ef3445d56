#include "sconce/tools/train_cli/run.h"

#include <unistd.h>

#include <filesystem>
#include <iostream>
#include <string_view>

#include "sconce/base/standard_streams.h"
#include "sconce/base/status.h"
#include "sconce/base/terminal_text.h"
#include "sconce/config/help.h"
#include "sconce/config/load.h"
#include "sconce/config/print.h"
#include "sconce/tools/train_cli/command_line.h"
#include "sconce/tools/train_cli/ranks.h"
#include "sconce/tools/train_cli/sweep.h"
#include "sconce/trainer/distributed/distributed.h"
#include "sconce/trainer/distributed/launch/cluster.h"
#include "sconce/trainer/engine.h"
#include "sconce/trainer/export/export.h"
#include "sconce/trainer/load/trained_model.h"
#include "sconce/trainer/logging/console.h"
#include "sconce/trainer/run/folder.h"

namespace sconce {

// examples/digits.txtpb.
std::string_view DefaultConfigText();

namespace train_cli {
namespace {

using Path = std::filesystem::path;

// The run whose weights are to be evaluated, or empty if they belong to none.
Path RunToEvaluate(const CommandLine& line) {
  if (!line.run_dir.empty()) {
    internal::CheckIsRun(line.run_dir);
    return line.run_dir;
  }
  const bool is_path = !line.checkpoint.empty() && line.checkpoint != "best" &&
                       line.checkpoint != "last";
  return is_path ? internal::RunHolding(line.checkpoint) : Path();
}

absl::StatusOr<ConfigRequest> RequestOf(const CommandLine& line,
                                        const Defaults& defaults) {
  ConfigRequest request = {.files = {line.configs.begin(), line.configs.end()},
                           .overrides = line.overrides};
  if (line.command != Command::kFit && request.files.empty()) {
    const Path run_dir = RunToEvaluate(line);
    if (!run_dir.empty()) {
      request.files = {run_dir / internal::kConfigName};
    } else if (const auto text =
                   internal::ConfigOfCheckpoint(line.checkpoint)) {
      request.texts = {{line.checkpoint, *text}};
    }
  }
  if (request.files.empty() && request.texts.empty()) {
    request.texts = {
        defaults.config.empty()
            ? ConfigSource{"digits.txtpb", std::string(DefaultConfigText())}
            : ConfigSource{"experiment", defaults.config}};
  }
  return request;
}

int ShowHelp(const ExperimentConfig& config, const std::string& path,
             const Surroundings& surroundings) {
  const auto help = ConfigHelp(config, path == "." ? "" : path);
  if (!help.ok()) return surroundings.Fail(help.status(), kBadInput);
  surroundings.out << internal::EscapeForTerminal(*help);
  return kDone;
}

int Fit(Engine& engine, const ExperimentConfig& config, const Path& run_dir,
        const Surroundings& surroundings) {
  const absl::StatusOr<bool> launches = MustLaunchRanks(config.trainer());
  if (!launches.ok()) return surroundings.Fail(launches.status(), kBadInput);
  if (*launches) return FitOnRanks(config, run_dir, surroundings);
  const absl::Status prepared =
      engine.PrepareFit(config, {.run_dir = run_dir,
                                 .callbacks = surroundings.defaults.callbacks,
                                 .interrupts = surroundings.interrupts(),
                                 .out = &surroundings.out});
  if (!prepared.ok()) return FailAsRank(surroundings, prepared, kBadInput);
  const auto summary = engine.Fit();
  if (!summary.ok()) return FailAsRank(surroundings, summary.status(), kFailed);
  return summary->signal == 0 ? kDone : kFirstSignalStatus + summary->signal;
}

SavedWeights WeightsOf(const CommandLine& line) {
  return {line.run_dir, line.checkpoint.empty() ? "best" : line.checkpoint};
}

// Only predictions go to `out`.
int Predict(Engine& engine, const ExperimentConfig& config,
            const CommandLine& line, const Surroundings& surroundings) {
  // A file or a pipe gets the names as they are.
  internal::EscapingStream terminal(surroundings.out);
  const bool on_terminal =
      &surroundings.out == &std::cout && isatty(STDOUT_FILENO) != 0;
  const auto result = engine.Predict(
      config, WeightsOf(line),
      {line.output, on_terminal ? &terminal : &surroundings.out});
  if (!result.ok()) {
    return surroundings.Fail(
        result.status(),
        absl::IsInvalidArgument(result.status()) ? kBadInput : kFailed);
  }
  surroundings.errors << "Weights: " << result->source << '\n';
  if (!result->device.empty())
    surroundings.errors << "Device:  " << result->device << '\n';
  if (result->used_test_samples) {
    surroundings.errors << "note: this kind of data reads no new inputs, so "
                           "these are the predictions for its test samples\n";
  }
  if (!line.output.empty()) {
    surroundings.errors << "Wrote " << result->rows
                        << (result->rows == 1 ? " row" : " rows") << " to "
                        << line.output.string() << '\n';
  }
  return kDone;
}

int ExportModel(const ExperimentConfig& config, const CommandLine& line,
                const Surroundings& surroundings) {
  const auto result =
      Export(config, WeightsOf(line), {line.output, line.format, line.dtype});
  if (!result.ok()) return surroundings.Fail(result.status(), kBadInput);
  internal::EscapingStream out(surroundings.out);
  out << "Weights: " << result->source << '\n';
  for (const std::string& note : result->notes) out << note << '\n';
  out << "Wrote " << line.output.string() << '\n';
  return kDone;
}

int Evaluate(Engine& engine, const ExperimentConfig& config,
             const CommandLine& line, const Surroundings& surroundings) {
  const auto result = line.command == Command::kTest
                          ? engine.Test(config, WeightsOf(line))
                          : engine.Validate(config, WeightsOf(line));
  if (!result.ok()) return surroundings.Fail(result.status(), kBadInput);
  if (result->data_differs) {
    surroundings.errors
        << "warning: the checkpoint was trained with other data or another "
           "split, so it may have seen these samples\n";
  }
  surroundings.out << "Weights: " << result->source
                   << "\nSamples: " << result->samples << '\n';
  if (!result->device.empty())
    surroundings.out << "Device:  " << result->device << '\n';
  for (const auto& metric : result->metrics) {
    surroundings.out << "  " << internal::FormatMetrics({metric}) << '\n';
  }
  return kDone;
}

int RunCommand(std::span<const std::string> arguments,
               const Surroundings& surroundings) {
  const auto line = ParseCommandLine(arguments);
  if (!line.ok()) return surroundings.Fail(line.status(), kBadInput);
  if (line->help == "") {
    surroundings.out << Usage();
    return kDone;
  }
  const auto request =
      CatchAsStatus([&] { return RequestOf(*line, surroundings.defaults); });
  if (!request.ok()) return surroundings.Fail(request.status(), kBadInput);
  ExperimentConfig config;
  const absl::Status loaded = LoadConfig(*request, &config);
  // Help is most wanted when the config is wrong.
  if (line->help) return ShowHelp(config, *line->help, surroundings);
  if (!loaded.ok()) return surroundings.Fail(loaded, kBadInput);

  if (line->print_config) {
    surroundings.out << PrintConfig(config);
    return kDone;
  }
  const auto place = CatchAsStatus([&]() -> absl::StatusOr<RankPlace> {
    return internal::LocateRank(config.trainer());
  });
  if (!place.ok()) return surroundings.Fail(place.status(), kBadInput);
  if (line->command != Command::kFit && place->rank > 0) {
    surroundings.errors << "note: rank " << place->rank
                        << " leaves this command to rank 0\n";
    return kDone;
  }
  if (line->command == Command::kFit && config.has_sweep() && place->size > 1) {
    return surroundings.Fail(
        absl::InvalidArgumentError("sweep: starts each run's ranks itself; set "
                                   "trainer.devices, and use no launcher"),
        kBadInput);
  }
  if (line->command == Command::kExport)
    return ExportModel(config, *line, surroundings);
  const auto engine = Engine::For(config);
  if (!engine.ok()) return surroundings.Fail(engine.status(), kBadInput);
  if (line->command == Command::kPredict) {
    return Predict(**engine, config, *line, surroundings);
  }
  if (line->command != Command::kFit) {
    internal::EscapingStream out(surroundings.out);
    out << "Config:  "
        << (request->files.empty() ? request->texts.back().name
                                   : request->files.back().string())
        << '\n';
    return Evaluate(**engine, config, *line, {out, surroundings.errors});
  }
  if (config.has_sweep() && !surroundings.defaults.callbacks.empty()) {
    return surroundings.Fail(
        absl::InvalidArgumentError(
            "sweep: the program's own callbacks would carry their state from "
            "run to run; use trainer.callbacks"),
        kBadInput);
  }
  if (config.has_sweep()) {
    return RunSweep(*request, config, line->run_dir, surroundings);
  }
  return Fit(**engine, config, line->run_dir, surroundings);
}

}  // namespace

int Run(std::span<const std::string> arguments,
        const Surroundings& surroundings) {
  internal::EscapingStream errors(surroundings.errors);
  const int status = RunCommand(
      arguments,
      {surroundings.out, errors, surroundings.listen, surroundings.defaults});
  return internal::FailIfOutputWasLost(status, surroundings.out, errors);
}

}  // namespace train_cli
}  // namespace sconce
