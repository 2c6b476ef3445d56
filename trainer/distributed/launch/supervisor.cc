#include "sconce/trainer/distributed/launch/supervisor.h"

#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <csignal>
#include <cstring>
#include <filesystem>
#include <iostream>
#include <string>
#include <string_view>
#include <system_error>
#include <thread>
#include <utility>
#include <vector>

#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"

namespace sconce::internal {
namespace {

using Clock = std::chrono::steady_clock;

constexpr int kFirstSignalStatus = 128;

// By its name if that still leads to it, since that is what `ps` shows.
std::string ThisProgram() {
  constexpr char kLink[] = "/proc/self/exe";
  std::error_code ignored;
  const auto path = std::filesystem::read_symlink(kLink, ignored);
  return std::filesystem::equivalent(path, kLink, ignored) ? path.string()
                                                           : kLink;
}

std::vector<char*> Pointers(std::vector<std::string>& words) {
  std::vector<char*> pointers;
  pointers.reserve(words.size() + 1);
  for (std::string& word : words) pointers.push_back(word.data());
  pointers.push_back(nullptr);
  return pointers;
}

std::vector<std::string> EnvironmentWith(const Variables& variables) {
  std::vector<std::string> entries;
  for (char** entry = environ; *entry != nullptr; ++entry) {
    const std::string text = *entry;
    if (!variables.contains(text.substr(0, text.find('='))))
      entries.push_back(text);
  }
  for (const auto& [name, value] : variables)
    entries.push_back(absl::StrCat(name, "=", value));
  return entries;
}

class Children {
 public:
  Children() = default;
  ~Children() {
    for (const auto& [pid, rank] : running_) kill(pid, SIGKILL);
    for (const auto& [pid, rank] : running_) {
      while (waitpid(pid, nullptr, 0) < 0 && errno == EINTR) continue;
    }
  }

  Children(const Children&) = delete;
  Children& operator=(const Children&) = delete;

  absl::Status Start(std::vector<std::string> command,
                     const Variables& variables, const cpu_set_t* processors) {
    constexpr int kCannotRun = 127;
    std::vector<std::string> environment = EnvironmentWith(variables);
    const std::vector<char*> words = Pointers(command);
    const std::vector<char*> entries = Pointers(environment);
    const pid_t parent = getpid();
    const pid_t pid = fork();
    if (pid < 0) return absl::ErrnoToStatus(errno, "cannot start a rank");
    if (pid == 0) {
      prctl(PR_SET_PDEATHSIG, SIGKILL);
      if (processors != nullptr)
        sched_setaffinity(0, sizeof(*processors), processors);
      if (getppid() == parent) execve(words[0], words.data(), entries.data());
      _exit(kCannotRun);
    }
    if (running_.empty()) first_ = pid;
    running_[pid] = variables.at("RANK");
    return absl::OkStatus();
  }

  void PassOn(Interrupts& interrupts) {
    if (interrupts.save.exchange(false) && running_.contains(first_))
      kill(first_, SIGUSR2);
    if (stop_signal_ != 0 || interrupts.stop_signal == 0) return;
    stop_signal_ = interrupts.stop_signal;
    // Queued, so that a rank can tell it from a second Ctrl-C.
    for (const auto& [pid, rank] : running_) sigqueue(pid, stop_signal_, {});
  }

  // Notes those that have ended. False if there were none.
  bool Reap() {
    return std::erase_if(running_, [this](const auto& child) {
             int status = 0;
             if (waitpid(child.first, &status, WNOHANG) == 0) return false;
             Note(child.second, status);
             return true;
           }) > 0;
  }

  bool all_ended() const { return running_.empty(); }
  bool failed() const { return !killed_.ok() || failure_ != 0; }

  absl::StatusOr<int> Outcome() const {
    ABSL_RETURN_IF_ERROR(killed_);
    if (failure_ != 0) return failure_;
    if (all_ended()) return stopped_;
    return absl::DeadlineExceededError(absl::StrCat(
        "rank ", running_.begin()->second, " did not end with the others"));
  }

 private:
  void Note(const std::string& rank, int status) {
    const int signal = WIFSIGNALED(status) ? WTERMSIG(status) : 0;
    if (signal != 0 && signal == stop_signal_) {
      // It had not begun to train, so the others would wait for it in vain.
      failure_ = kFirstSignalStatus + signal;
    } else if (signal != 0 && failure_ == 0) {
      killed_.Update(absl::AbortedError(
          absl::StrCat("rank ", rank, " was killed by signal ", signal, " (",
                       strsignal(signal), ")",
                       signal == SIGKILL ? ", as when memory runs out" : "")));
    } else if (signal == 0 && WEXITSTATUS(status) > kFirstSignalStatus) {
      stopped_ = WEXITSTATUS(status);
    } else if (signal == 0) {
      failure_ = std::max(failure_, WEXITSTATUS(status));
    }
  }

  // To their ranks.
  std::map<pid_t, std::string> running_;
  pid_t first_ = 0;
  int stop_signal_ = 0;
  absl::Status killed_;
  // Exit statuses.
  int failure_ = 0;
  int stopped_ = 0;
};

}  // namespace

absl::StatusOr<int> Supervise(const std::vector<std::string>& arguments,
                              const std::vector<Variables>& ranks,
                              const std::vector<cpu_set_t>& processors,
                              std::chrono::milliseconds timeout,
                              Interrupts* interrupts) {
  constexpr std::chrono::milliseconds kGrace = std::chrono::seconds(5);
  constexpr std::chrono::milliseconds kPause(20);
  std::vector<std::string> command = {ThisProgram()};
  command.insert(command.end(), arguments.begin(), arguments.end());
  std::cout.flush();
  Children children;
  for (std::size_t i = 0; i < ranks.size(); ++i) {
    ABSL_RETURN_IF_ERROR(children.Start(
        command, ranks[i], processors.empty() ? nullptr : &processors[i]));
  }

  Clock::time_point deadline = Clock::time_point::max();
  while (!children.all_ended() && Clock::now() < deadline) {
    std::this_thread::sleep_for(kPause);
    if (interrupts != nullptr) children.PassOn(*interrupts);
    if (!children.Reap()) continue;
    deadline = std::min(deadline,
                        Clock::now() + (children.failed() ? kGrace : timeout));
  }
  return children.Outcome();
}

}  // namespace sconce::internal
