#include "sconce/tools/checkpoint_cli/command_line.h"

#include <algorithm>
#include <cmath>
#include <map>

#include "absl/status/status_macros.h"
#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "sconce/tools/flags/flags.h"

namespace sconce {
namespace {

using internal::Flag;
using internal::UsageError;
using Verb = CheckpointCommand::Verb;

absl::StatusOr<double> ParseTolerance(const char* flag,
                                      const std::string& text) {
  double number = 0;
  if (absl::SimpleAtod(text, &number) && std::isfinite(number) && number >= 0)
    return number;
  return UsageError(flag, " needs a number from 0 up, not \"", text, "\"");
}

}  // namespace

std::string_view CheckpointUsage() {
  return R"(usage: checkpoint inspect PATH...     names, types, shapes, step, size, NaN and infinity
       checkpoint verify PATH...      reads everything, and checks every checksum there is
       checkpoint diff PATH PATH      compares names, types, shapes and values
       checkpoint convert PATH OUT    writes OUT: .safetensors, or .pt, .pth or .bin

A PATH is a file of safetensors, torch.save, torch.jit.save or C++'s torch::save, an index
of shards, or the folder of a model, a checkpoint or a run. Except in verify, PATH:NAME
takes only the tensors under NAME.

  --prefix=NAME       take only the tensors under NAME, and drop it from their names
  --all               not just the weights: all state, under its stored names
  --atol=X --rtol=X   diff: values agree if |a - b| <= atol + rtol * |b|, whatever their types
  --dtype=TYPE        convert: make floating tensors float32, float16, bfloat16, ...
  --add_prefix=NAME   convert: put every tensor under NAME
  --force             convert: replace OUT if it exists, unless it is part of the input
  --version           print the commit, the LibTorch and the devices

Exit status: 0 done; 1 different, or failed while running; 2 bad usage or a bad file.
)";
}

absl::StatusOr<CheckpointCommand> ParseCheckpointCommand(
    std::span<const std::string> arguments, const std::filesystem::path& base) {
  if (arguments.empty())
    return UsageError("say inspect, verify, diff or convert");
  if (arguments[0] == "help" || std::ranges::count(arguments, "--help") > 0 ||
      std::ranges::count(arguments, "-h") > 0) {
    return CheckpointCommand();
  }
  CheckpointCommand command;
  std::string atol = "0";
  std::string rtol = "0";
  const Flag all = {"--all", &command.all};
  const Flag prefix = {"--prefix", &command.prefix};
  const std::map<std::string, std::pair<Verb, std::vector<Flag>>> verbs = {
      {"inspect", {Verb::kInspect, {all, prefix}}},
      {"verify", {Verb::kVerify, {}}},
      {"diff",
       {Verb::kDiff, {all, prefix, {"--atol", &atol}, {"--rtol", &rtol}}}},
      {"convert",
       {Verb::kConvert,
        {all,
         prefix,
         {"--add_prefix", &command.add_prefix},
         {"--dtype", &command.dtype},
         {"--force", &command.force}}}}};
  const std::string& name = arguments[0];
  if (!verbs.contains(name))
    return UsageError("\"", name, "\" is not inspect, verify, diff or convert");
  const auto& [verb, flags] = verbs.at(name);
  ABSL_ASSIGN_OR_RETURN(const auto words,
                        internal::ParseFlags(arguments.subspan(1), flags,
                                             name + " has no option $0"));
  for (const std::string& word : words) {
    if (word.empty()) return UsageError("a path is empty");
    command.paths.push_back(base / word);
  }
  command.verb = verb;
  command.prefix = AsPrefix(command.prefix);
  command.add_prefix = AsPrefix(command.add_prefix);
  ABSL_ASSIGN_OR_RETURN(command.atol, ParseTolerance("--atol", atol));
  ABSL_ASSIGN_OR_RETURN(command.rtol, ParseTolerance("--rtol", rtol));
  if ((verb == Verb::kDiff || verb == Verb::kConvert) && words.size() != 2)
    return UsageError(name, " needs 2 paths, not ", words.size());
  if (words.empty()) return UsageError(name, " needs a path");
  return command;
}

std::string AsPrefix(std::string_view name) {
  const bool is_open = !name.empty() && !absl::ascii_ispunct(name.back());
  return absl::StrCat(name, is_open ? "." : "");
}

}  // namespace sconce
