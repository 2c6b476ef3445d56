#include "sconce/tools/checkpoint_cli/run.h"

#include <algorithm>

#include "sconce/base/status.h"
#include "sconce/tools/checkpoint_cli/command_line.h"
#include "sconce/tools/checkpoint_cli/convert.h"
#include "sconce/tools/checkpoint_cli/diff.h"
#include "sconce/tools/checkpoint_cli/input.h"
#include "sconce/tools/checkpoint_cli/inspect.h"
#include "sconce/tools/checkpoint_cli/verify.h"

namespace sconce {
namespace {

using Verb = CheckpointCommand::Verb;

constexpr int kDone = 0;
constexpr int kFailed = 1;
constexpr int kDifferent = 1;
constexpr int kBadInput = 2;

int Report(const absl::Status& error, int exit_status, std::ostream& err) {
  err << "checkpoint: " << error.message() << '\n';
  return exit_status;
}

int ReportUnread(const absl::Status& error, std::ostream& err) {
  return Report(error, absl::IsResourceExhausted(error) ? kFailed : kBadInput,
                err);
}

int RunInspect(const CheckpointCommand& command, std::ostream& out,
               std::ostream& err) {
  int exit_status = kDone;
  for (const auto& path : command.paths) {
    const auto input = ReadToolInput(path, command);
    if (input.ok()) {
      Inspect(*input, out);
    } else {
      exit_status = std::max(exit_status, ReportUnread(input.status(), err));
    }
  }
  return exit_status;
}

int RunVerify(const CheckpointCommand& command, std::ostream& out,
              std::ostream& err) {
  int exit_status = kDone;
  for (const auto& path : command.paths) {
    if (!Verify(path, out, err)) exit_status = kBadInput;
  }
  return exit_status;
}

int RunDiff(const CheckpointCommand& command, std::ostream& out,
            std::ostream& err) {
  const auto a = ReadToolInput(command.paths[0], command);
  if (!a.ok()) return ReportUnread(a.status(), err);
  const auto b = ReadToolInput(command.paths[1], command);
  if (!b.ok()) return ReportUnread(b.status(), err);
  return Diff(*a, *b, command, out) ? kDone : kDifferent;
}

int RunConvert(const CheckpointCommand& command, std::ostream& out,
               std::ostream& err) {
  const absl::Status status = Convert(command, out, err);
  if (status.ok()) return kDone;
  return Report(status, absl::IsInvalidArgument(status) ? kBadInput : kFailed,
                err);
}

int Run(const CheckpointCommand& command, std::ostream& out,
        std::ostream& err) {
  switch (command.verb) {
    case Verb::kInspect:
      return RunInspect(command, out, err);
    case Verb::kVerify:
      return RunVerify(command, out, err);
    case Verb::kDiff:
      return RunDiff(command, out, err);
    case Verb::kConvert:
      return RunConvert(command, out, err);
    case Verb::kHelp:
      break;
  }
  out << CheckpointUsage();
  return kDone;
}

}  // namespace

int RunCheckpointTool(std::span<const std::string> arguments,
                      const std::filesystem::path& base, std::ostream& out,
                      std::ostream& err) {
  const auto command = ParseCheckpointCommand(arguments, base);
  if (!command.ok()) return Report(command.status(), kBadInput, err);
  const absl::StatusOr<int> exit_status = CatchAsStatus(
      [&]() -> absl::StatusOr<int> { return Run(*command, out, err); });
  if (!exit_status.ok()) return Report(exit_status.status(), kFailed, err);
  if (out.flush()) return *exit_status;
  return Report(absl::UnknownError("cannot write the output"), kFailed, err);
}

}  // namespace sconce
