#include "sconce/tools/flags/flags.h"

#include <CLI/CLI.hpp>
#include <algorithm>

#include "absl/functional/overload.h"
#include "absl/status/status_macros.h"
#include "absl/strings/match.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/substitute.h"

namespace sconce::internal {
namespace {

// Returns the arguments in reverse, as CLI11 takes them, with a NUL after each
// value. Without it, CLI11 would rewrite a value in brackets, and would give
// "--flag=" the next argument.
std::vector<std::string> Guarded(std::span<const std::string> arguments) {
  std::vector<std::string> guarded;
  for (std::string argument : arguments) {
    if (argument == "--") continue;
    if (argument == "-h" || argument.starts_with("-h="))
      argument.replace(0, 2, "--help");
    if (!argument.starts_with("--") || absl::StrContains(argument, '='))
      argument += '\0';
    guarded.push_back(argument);
  }
  // A flag at the end takes this as its value, and is refused like any other.
  guarded.emplace_back("--");
  return {guarded.rbegin(), guarded.rend()};
}

bool TakesNextArgument(const Flag& flag) {
  return !std::holds_alternative<bool*>(flag.target) &&
         !std::holds_alternative<std::optional<std::string>*>(flag.target);
}

absl::Status Assign(const Flag& flag, const std::string& result,
                    const std::vector<std::string>& guarded) {
  const bool has_value = result.ends_with('\0');
  const std::string value = result.substr(0, has_value ? result.size() - 1 : 0);
  const bool took_a_flag =
      result.starts_with("--") && std::ranges::count(guarded, result) > 0;
  if (TakesNextArgument(flag) && (value.empty() || took_a_flag))
    return UsageError(flag.name, " needs a value");
  if (has_value && std::holds_alternative<bool*>(flag.target))
    return UsageError(flag.name, " takes no value");
  std::visit(absl::Overload(
                 [](bool* on) { *on = true; },
                 [&](std::vector<std::string>* all) { all->push_back(value); },
                 [&](auto* last) { *last = value; }),
             flag.target);
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<std::vector<std::string>> ParseFlags(
    std::span<const std::string> arguments, const std::vector<Flag>& flags,
    std::string_view unknown) {
  CLI::App app;
  app.allow_extras()->set_help_flag();
  for (const Flag& flag : flags) {
    const std::string dashed = absl::StrReplaceAll(flag.name, {{"_", "-"}});
    const std::string names =
        dashed == flag.name ? dashed : absl::StrCat(flag.name, ",", dashed);
    (TakesNextArgument(flag) ? app.add_option(names) : app.add_flag(names))
        ->take_all();
  }
  const std::vector<std::string> guarded = Guarded(arguments);
  app.parse(std::vector(guarded));

  std::vector<std::string> words;
  for (const std::string& other : app.remaining()) {
    if (other == "--") continue;
    const std::string& word = words.emplace_back(other, 0, other.find('\0'));
    if (word.starts_with('-'))
      return UsageError(
          absl::Substitute(unknown, word.substr(0, word.find('='))));
  }
  for (const Flag& flag : flags) {
    for (const std::string& result : app[flag.name]->results()) {
      ABSL_RETURN_IF_ERROR(Assign(flag, result, guarded));
    }
  }
  return words;
}

}  // namespace sconce::internal
