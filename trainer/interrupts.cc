#include "sconce/trainer/interrupts.h"

#include <unistd.h>

#include <csignal>
#include <initializer_list>

namespace sconce {
namespace {

constinit Interrupts interrupts;
constinit std::atomic<bool> had_sigint = false;

void OnSignal(int number) {
  if (number == SIGUSR2) {
    interrupts.save = true;
    return;
  }
  if (number == SIGINT && had_sigint.exchange(true)) _exit(128 + SIGINT);
  int none = 0;
  interrupts.stop_signal.compare_exchange_strong(none, number);
}

void SetHandler(int number, void (*handler)(int)) {
  struct sigaction action = {};
  action.sa_handler = handler;
  action.sa_flags = SA_RESTART;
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
    SetHandler(number, OnSignal);
  }
  if (!IsIgnored(SIGHUP)) SetHandler(SIGHUP, OnSignal);
  for (const int number : {SIGPIPE, SIGXFSZ}) SetHandler(number, SIG_IGN);
  return interrupts;
}

}  // namespace sconce
