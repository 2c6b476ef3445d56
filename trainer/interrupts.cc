#include "sconce/trainer/interrupts.h"

#include <unistd.h>

#include <csignal>
#include <initializer_list>

namespace sconce {
namespace {

constinit Interrupts interrupts;
constinit std::atomic<bool> had_sigint = false;

void OnSignal(int number, siginfo_t* origin, void* /*context*/) {
  if (number == SIGUSR2) {
    interrupts.save = true;
    return;
  }
  // A rank gets a Ctrl-C from the terminal, and queued from its launcher too.
  if (number == SIGINT && origin->si_code != SI_QUEUE &&
      had_sigint.exchange(true))
    _exit(128 + SIGINT);
  int none = 0;
  interrupts.stop_signal.compare_exchange_strong(none, number);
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
  for (const int number : {SIGTERM, SIGINT, SIGUSR1, SIGUSR2}) {
    Handle(number);
  }
  if (!IsIgnored(SIGHUP)) Handle(SIGHUP);
  for (const int number : {SIGPIPE, SIGXFSZ}) Ignore(number);
  return interrupts;
}

}  // namespace sconce
