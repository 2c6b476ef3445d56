#ifndef SCONCE_TRAINER_INTERRUPTS_H_
#define SCONCE_TRAINER_INTERRUPTS_H_

#include <atomic>

namespace sconce {

// Requests from outside a run, which it reads after each step. Any thread or
// signal handler may set them.
struct Interrupts {
  // A signal's number makes the run save and return, ready to be resumed.
  std::atomic<int> stop_signal = 0;
  // Makes it save a checkpoint under a timestamp, and go on.
  std::atomic<bool> save = false;
};

// Routes the process's signals to the returned object, from now on:
//
//   SIGTERM, SIGINT, SIGUSR1, SIGHUP   stop; SIGHUP not under nohup
//   a second SIGINT                    exits at once, with status 130
//   SIGUSR2                            saves
//   SIGPIPE, SIGXFSZ                   are ignored, so the write fails instead
//
// A SIGINT that a program sends within half a second of the first is taken for
// its echo. After a signal to stop, a standard output or error that stays full
// for a second is given up: writes to it fail, and so cannot block the save.
Interrupts& HandleSignals();

}  // namespace sconce

#endif  // SCONCE_TRAINER_INTERRUPTS_H_
