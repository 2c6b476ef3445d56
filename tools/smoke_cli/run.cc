#include "sconce/tools/smoke_cli/run.h"

#include <torch/cuda.h>

#include <algorithm>
#include <atomic>
#include <cerrno>
#include <cstdlib>
#include <deque>
#include <fstream>
#include <future>
#include <set>
#include <system_error>
#include <thread>
#include <vector>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"
#include "sconce/base/files.h"
#include "sconce/base/status.h"
#include "sconce/modules/exported/sample_entry.h"
#include "sconce/tools/smoke_cli/checks.h"
#include "sconce/tools/smoke_cli/command_line.h"
#include "sconce/tools/smoke_cli/process.h"
#include "sconce/tools/smoke_cli/report.h"

namespace sconce::internal::smoke {
namespace {

namespace fs = std::filesystem;

constexpr int kFailed = 1;
constexpr int kBadInput = 2;

fs::path NewScratchFolder() {
  std::string path = fs::temp_directory_path() / "sconce_smoke_XXXXXX";
  if (mkdtemp(path.data()) == nullptr) {
    throw std::system_error(errno, std::generic_category(), path);
  }
  return path;
}

void TryInChild(const ZooEntry& entry, const Settings& settings,
                Result& result) {
  const fs::path scratch = NewScratchFolder();
  const absl::Cleanup remove = [&] {
    std::error_code ignored;
    fs::remove_all(scratch, ignored);
  };
  const ChildEnd end = RunInChild(
      [&](const Tell& tell) {
        RunChecks(entry, settings, scratch,
                  [&](const Result& so_far) { tell(Dump(so_far)); });
      },
      absl::Seconds(settings.timeout_seconds));
  if (!end.message.empty()) result = nlohmann::json::parse(end.message);
  if (result.passed() && !end.fault.empty()) result.failed_check = "exit";
  if (result.passed() || !result.error.empty()) return;
  result.error = end.fault.empty() ? "exited early" : end.fault;
  const std::string_view output = absl::StripAsciiWhitespace(end.output);
  if (!output.empty()) absl::StrAppend(&result.error, "\n", output);
}

absl::StatusOr<std::set<std::string>> Choose(const Zoo& zoo,
                                             const CommandLine& line) {
  ABSL_RETURN_IF_ERROR(zoo.status());
  if (zoo.names().empty()) {
    return absl::NotFoundError("no zoo entry is linked into this program");
  }
  std::set<std::string> names;
  for (const std::string& word :
       line.filters.empty() ? std::vector<std::string>{""} : line.filters) {
    const absl::StatusOr<Zoo> part = zoo.Containing(word);
    if (!part.ok()) {
      return absl::NotFoundError(
          absl::StrCat("--filter: ", part.status().message(), "; see --list"));
    }
    for (const std::string& name : part->names()) names.insert(name);
  }
  for (const std::string& word : line.excludes) {
    std::erase_if(names, [&](const std::string& name) {
      return absl::StrContains(name, word);
    });
  }
  if (names.empty()) return absl::NotFoundError("--exclude leaves no entry");
  return names;
}

absl::StatusOr<Zoo> ZooOfFiles(const std::vector<std::string>& models,
                               const fs::path& typed_in) {
  Zoo zoo;
  for (const std::string& model : models) {
    ABSL_RETURN_IF_ERROR(
        LocalFileSystem().OpenForReading(typed_in / model).status());
    if (!model.ends_with(exported::kEvalExtension))
      ABSL_RETURN_IF_ERROR(zoo.Add(exported::SampleEntry(typed_in / model)));
  }
  if (zoo.names().empty())
    return absl::InvalidArgumentError(
        "--model: names only graphs for evaluation");
  return zoo;
}

// Written in place, so that /dev/stdout serves too.
absl::Status Write(const fs::path& typed_in, const std::string& path,
                   const std::string& text) {
  if (path.empty()) return absl::OkStatus();
  // A stream, such as /dev/stdout, is no file to replace.
  if (!path.starts_with("/dev/") && !path.starts_with("/proc/"))
    return WriteFileAtomically(LocalFileSystem(), typed_in / path, text);
  std::ofstream file(path);
  file << text;
  file.close();
  return file ? absl::OkStatus() : absl::ErrnoToStatus(errno, path);
}

// Tries `jobs` entries at a time, and prints their rows in order.
std::vector<Result> TryAll(const Zoo& zoo,
                           const std::vector<std::string>& names,
                           const Settings& settings, std::size_t jobs,
                           std::ostream& out) {
  // A process with threads cannot fork safely, so each job has a server for it.
  std::deque<ForkServer> servers;
  while (servers.size() < std::min(jobs, names.size())) {
    servers.emplace_back([&](const std::string& index) {
      return Dump(TryEntry(**zoo.Find(names[std::stoul(index)]), settings));
    });
  }
  std::vector<std::packaged_task<std::string(const ForkServer&)>> tasks;
  std::vector<std::future<std::string>> answers;
  for (std::size_t i = 0; i < names.size(); ++i) {
    tasks.emplace_back(
        [i](const ForkServer& server) { return server.Ask(absl::StrCat(i)); });
    answers.push_back(tasks.back().get_future());
  }
  std::atomic<std::size_t> next = 0;
  const auto work = [&](const ForkServer* server) {
    for (std::size_t i = next++; i < tasks.size(); i = next++) {
      tasks[i](*server);
    }
  };
  std::deque<std::jthread> threads;
  for (const ForkServer& server : servers) threads.emplace_back(work, &server);

  int width = 5;
  for (const auto& name : names) width = std::max<int>(width, name.size());
  out << TableHeading(width);
  std::vector<Result> results;
  for (std::future<std::string>& answer : answers) {
    results.push_back(nlohmann::json::parse(answer.get()).get<Result>());
    out << TableRow(results.back(), width) << std::flush;
  }
  out << Summary(settings, results) << std::flush;
  return results;
}

// An error is bad input.
absl::StatusOr<int> RunCommand(const Zoo& zoo, const CommandLine& line,
                               const fs::path& typed_in, std::ostream& out,
                               std::ostream& errors) {
  if (line.help) {
    out << Usage();
    return 0;
  }
  ABSL_ASSIGN_OR_RETURN(const auto names, Choose(zoo, line));
  if (line.list) {
    for (const std::string& name : names) out << name << '\n';
    return 0;
  }
  ABSL_ASSIGN_OR_RETURN(const auto settings, WithDeviceFound(line.settings));
  // Finds a bad path early, and leaves no stale results if this is interrupted.
  ABSL_RETURN_IF_ERROR(Write(typed_in, line.json, ""));
  ABSL_RETURN_IF_ERROR(Write(typed_in, line.junit, ""));
  const std::vector<Result> results =
      TryAll(zoo, {names.begin(), names.end()}, settings, line.jobs, out);
  absl::Status written = Write(typed_in, line.json, AsJson(settings, results));
  written.Update(Write(typed_in, line.junit, AsJunit(settings, results)));
  if (!written.ok()) errors << "error: " << written.message() << '\n';
  return written.ok() && std::ranges::all_of(results, &Result::passed)
             ? 0
             : kFailed;
}

}  // namespace

absl::StatusOr<Settings> WithDeviceFound(Settings settings) {
  if (settings.device == "cpu") return settings;
  // Even counting the GPUs starts CUDA.
  const ChildEnd end = RunInChild(
      [](const Tell& tell) {
        tell(std::to_string(torch::cuda::device_count()));
      },
      absl::Seconds(std::max(60.0, settings.timeout_seconds)));
  int count = 0;
  if (!absl::SimpleAtoi(end.message, &count)) {
    return absl::UnavailableError("counting the GPUs " + end.fault);
  }
  if (settings.device == "auto") settings.device = count > 0 ? "cuda" : "cpu";
  if (settings.device == "cuda") settings.device = "cuda:0";
  if (at::Device(settings.device).index() < count) return settings;
  return absl::NotFoundError(
      absl::StrCat("--device: there is no ", settings.device,
                   "; this build of LibTorch sees ", count, " GPUs"));
}

Result TryEntry(const ZooEntry& entry, const Settings& settings) {
  const absl::Time start = absl::Now();
  Result result = {.name = entry.name, .failed_check = "start"};
  const absl::Status status =
      CatchAsStatus([&] { TryInChild(entry, settings, result); });
  if (!status.ok()) result.error = status.message();
  result.seconds = absl::ToDoubleSeconds(absl::Now() - start);
  return result;
}

int Run(const Zoo& zoo, std::span<const std::string> arguments,
        const fs::path& typed_in, std::ostream& out, std::ostream& errors) {
  const absl::StatusOr<int> status =
      CatchAsStatus([&]() -> absl::StatusOr<int> {
        ABSL_ASSIGN_OR_RETURN(const CommandLine line,
                              ParseCommandLine(arguments));
        if (line.models.empty())
          return RunCommand(zoo, line, typed_in, out, errors);
        ABSL_ASSIGN_OR_RETURN(const Zoo files,
                              ZooOfFiles(line.models, typed_in));
        return RunCommand(files, line, typed_in, out, errors);
      });
  if (!status.ok()) errors << "error: " << status.status().message() << '\n';
  return status.value_or(kBadInput);
}

}  // namespace sconce::internal::smoke
