#include "sconce/trainer/interrupts.h"

#include <poll.h>
#include <semaphore.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <array>
#include <chrono>
#include <csignal>
#include <cstdlib>
#include <filesystem>
#include <initializer_list>
#include <mutex>
#include <system_error>
#include <thread>

#include "sconce/base/standard_streams.h"

namespace sconce {
namespace {

using Clock = std::chrono::steady_clock;

constinit Interrupts interrupts;
constinit std::atomic<Clock::rep> first_sigint = 0;
constinit std::atomic<bool> had_typed_sigint = false;
// Posted for the first signal to stop.
sem_t stopping;

// One request may arrive several times: `timeout` signals its child and then
// its group, and wrappers pass on the terminal's Ctrl-C.
bool IsSecondSigint(const siginfo_t& origin) {
  constexpr std::chrono::milliseconds kEchoTime(500);
  // A rank's launcher queues it.
  if (origin.si_code == SI_QUEUE) return false;
  if (origin.si_code == SI_KERNEL && had_typed_sigint.exchange(true))
    return true;
  const Clock::rep now = Clock::now().time_since_epoch().count();
  Clock::rep first = 0;
  return !first_sigint.compare_exchange_strong(first, now) &&
         Clock::duration(now - first) > kEchoTime;
}

void OnSignal(int number, siginfo_t* origin, void* /*context*/) {
  if (number == SIGUSR2) {
    interrupts.save = true;
    return;
  }
  if (number == SIGINT && IsSecondSigint(*origin)) _exit(128 + SIGINT);
  int none = 0;
  if (interrupts.stop_signal.compare_exchange_strong(none, number))
    sem_post(&stopping);
}

// Makes each thread that waits in a write start it again, on whatever its
// descriptor now stands for.
void RestartBlockedWrites() {
  struct sigaction action = {};
  action.sa_handler = [](int /*number*/) {};
  action.sa_flags = SA_RESTART;
  sigaction(SIGURG, &action, nullptr);
  std::error_code error;
  for (std::filesystem::directory_iterator thread("/proc/self/task", error),
       end;
       !error && thread != end; thread.increment(error)) {
    syscall(SYS_tgkill, getpid(),
            std::strtol(thread->path().filename().c_str(), nullptr, 10),
            SIGURG);
  }
}

// Once the run is to stop, gives up an output that has had no room for a
// second, as when its reader is a pager.
[[noreturn]] void DropStalledOutputs() {
  constexpr std::chrono::milliseconds kPause(50);
  constexpr int kMostPauses = 20;
  while (sem_wait(&stopping) != 0) continue;
  std::array<int, STDERR_FILENO + 1> pauses = {};
  for (;; std::this_thread::sleep_for(kPause)) {
    for (const int descriptor : {STDOUT_FILENO, STDERR_FILENO}) {
      pollfd output = {.fd = descriptor, .events = POLLOUT};
      int& count = pauses[descriptor];
      count = poll(&output, 1, 0) == 0 ? count + 1 : 0;
      if (count != kMostPauses) continue;
      internal::MakeUnwritable(descriptor);
      RestartBlockedWrites();
    }
  }
}

void Handle(int number) {
  struct sigaction action = {};
  action.sa_sigaction = OnSignal;
  action.sa_flags = SA_RESTART | SA_SIGINFO;
  sigaction(number, &action, nullptr);
}

void Ignore(int number) {
  struct sigaction action = {};
  action.sa_handler = SIG_IGN;
  sigaction(number, &action, nullptr);
}

bool IsIgnored(int number) {
  struct sigaction action = {};
  sigaction(number, nullptr, &action);
  return action.sa_handler == SIG_IGN;
}

}  // namespace

Interrupts& HandleSignals() {
  static std::once_flag watching;
  std::call_once(watching, [] {
    sem_init(&stopping, 0, 0);
    std::thread(DropStalledOutputs).detach();
  });
  for (const int number : {SIGTERM, SIGINT, SIGUSR1, SIGUSR2}) {
    Handle(number);
  }
  if (!IsIgnored(SIGHUP)) Handle(SIGHUP);
  for (const int number : {SIGPIPE, SIGXFSZ}) Ignore(number);
  return interrupts;
}

}  // namespace sconce
