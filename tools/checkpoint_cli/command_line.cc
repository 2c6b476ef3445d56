#include "sconce/tools/checkpoint_cli/command_line.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstddef>

#include "absl/status/status_macros.h"
#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"

namespace sconce {
namespace {

using Verb = CheckpointCommand::Verb;

struct Syntax {
  std::string_view name;
  Verb verb;
  // Zero for one or more.
  std::size_t paths;
  // With a space on either side of each.
  std::string_view flags;
};

constexpr auto kSyntaxes = std::to_array<Syntax>({
    {"inspect", Verb::kInspect, 0, " --all --prefix "},
    {"verify", Verb::kVerify, 0, ""},
    {"diff", Verb::kDiff, 2, " --all --prefix --atol --rtol "},
    {"convert", Verb::kConvert, 2,
     " --all --prefix --add_prefix --dtype --force "},
});

template <typename... Parts>
absl::Status Misuse(const Parts&... parts) {
  return absl::InvalidArgumentError(
      absl::StrCat(parts..., "; see checkpoint --help"));
}

absl::Status SetValue(const std::string& flag, const std::string& value,
                      CheckpointCommand& command) {
  if (value.empty()) return Misuse(flag, " needs a value");
  if (flag == "--prefix") {
    command.prefix = AsPrefix(value);
  } else if (flag == "--add_prefix") {
    command.add_prefix = AsPrefix(value);
  } else if (flag == "--dtype") {
    command.dtype = value;
  } else {
    double& tolerance = flag == "--atol" ? command.atol : command.rtol;
    if (!absl::SimpleAtod(value, &tolerance) || !std::isfinite(tolerance) ||
        tolerance < 0) {
      return Misuse(flag, " needs a number from 0 up, not \"", value, "\"");
    }
  }
  return absl::OkStatus();
}

// Takes the flag's value from `rest` if it has no "=".
absl::Status SetFlag(const std::string& argument, const Syntax& syntax,
                     std::span<const std::string>& rest,
                     CheckpointCommand& command) {
  const std::size_t equals = argument.find('=');
  std::string flag = argument.substr(0, equals);
  if (flag == "--add-prefix") flag = "--add_prefix";
  if (absl::StrContains(flag, ' ') ||
      !absl::StrContains(syntax.flags, " " + flag + " ")) {
    return Misuse(syntax.name, " has no option ", flag);
  }
  if (flag == "--all" || flag == "--force") {
    if (equals != std::string::npos) return Misuse(flag, " takes no value");
    (flag == "--all" ? command.all : command.force) = true;
    return absl::OkStatus();
  }
  std::string value;
  if (equals != std::string::npos) {
    value = argument.substr(equals + 1);
  } else if (!rest.empty() && !rest.front().starts_with("--")) {
    value = rest.front();
    rest = rest.subspan(1);
  }
  return SetValue(flag, value, command);
}

}  // namespace

std::string_view CheckpointUsage() {
  return R"(usage: checkpoint inspect PATH...     names, types, shapes, step, size, NaN and infinity
       checkpoint verify PATH...      reads everything, and checks every checksum there is
       checkpoint diff PATH PATH      compares names, types, shapes and values
       checkpoint convert PATH OUT    writes OUT: .safetensors, or .pt, .pth or .bin

A PATH is a safetensors or torch.save file, an index of shards, or the folder of a model,
a checkpoint or a run. Except in verify, PATH:NAME takes only the tensors under NAME.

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
  if (arguments.empty()) return Misuse("say inspect, verify, diff or convert");
  if (arguments[0] == "help" || std::ranges::count(arguments, "--help") > 0 ||
      std::ranges::count(arguments, "-h") > 0) {
    return CheckpointCommand();
  }
  const auto* syntax =
      std::ranges::find(kSyntaxes, arguments[0], &Syntax::name);
  if (syntax == kSyntaxes.end()) {
    return Misuse("\"", arguments[0],
                  "\" is not inspect, verify, diff or convert");
  }
  CheckpointCommand command = {.verb = syntax->verb};
  for (auto rest = arguments.subspan(1); !rest.empty();) {
    const std::string& argument = rest.front();
    rest = rest.subspan(1);
    if (argument.empty()) return Misuse("a path is empty");
    if (argument.starts_with('-')) {
      ABSL_RETURN_IF_ERROR(SetFlag(argument, *syntax, rest, command));
    } else {
      command.paths.push_back(base / argument);
    }
  }
  if (syntax->paths == 0 && command.paths.empty()) {
    return Misuse(syntax->name, " needs a path");
  }
  if (syntax->paths != 0 && command.paths.size() != syntax->paths) {
    return Misuse(syntax->name, " needs ", syntax->paths, " paths, not ",
                  command.paths.size());
  }
  return command;
}

std::string AsPrefix(std::string_view name) {
  const bool is_open = !name.empty() && !absl::ascii_ispunct(name.back());
  return absl::StrCat(name, is_open ? "." : "");
}

}  // namespace sconce
