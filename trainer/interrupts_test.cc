#include "sconce/trainer/interrupts.h"

#include <gtest/gtest.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <array>
#include <chrono>
#include <csignal>
#include <cstdlib>
#include <string>
#include <thread>

namespace sconce {
namespace {

// Each runs in a child, which keeps the handlers out of the test's own process.
TEST(InterruptsDeathTest, TheFirstSignalIsKept) {
  const auto signal_twice = [] {
    const Interrupts& interrupts = HandleSignals();
    std::raise(SIGUSR1);
    std::raise(SIGINT);
    std::raise(SIGPIPE);
    std::_Exit(interrupts.stop_signal);
  };
  EXPECT_EXIT(signal_twice(), testing::ExitedWithCode(SIGUSR1), "");
}

TEST(InterruptsDeathTest, ASecondSigintExitsAtOnce) {
  const auto interrupt_twice = [] {
    HandleSignals();
    std::raise(SIGINT);
    std::this_thread::sleep_for(std::chrono::milliseconds(600));
    std::raise(SIGINT);
  };
  EXPECT_EXIT(interrupt_twice(), testing::ExitedWithCode(130), "");
}

TEST(InterruptsDeathTest, NohupStillHolds) {
  const auto hang_up = [] {
    std::signal(SIGHUP, SIG_IGN);
    const Interrupts& interrupts = HandleSignals();
    std::raise(SIGHUP);
    std::_Exit(interrupts.stop_signal);
  };
  EXPECT_EXIT(hang_up(), testing::ExitedWithCode(0), "");
}

TEST(InterruptsDeathTest, AnEchoOfTheFirstSigintOnlyStops) {
  const auto interrupt_as_timeout_does = [] {
    const Interrupts& interrupts = HandleSignals();
    std::raise(SIGINT);
    std::raise(SIGINT);
    std::_Exit(interrupts.stop_signal);
  };
  EXPECT_EXIT(interrupt_as_timeout_does(), testing::ExitedWithCode(SIGINT), "");
}

TEST(InterruptsDeathTest, TwoFromTheKeyboardExitHoweverQuick) {
  const auto type_twice = [] {
    HandleSignals();
    siginfo_t origin = {};
    origin.si_code = SI_KERNEL;
    for (int i = 0; i < 2; ++i)
      syscall(SYS_rt_tgsigqueueinfo, getpid(), syscall(SYS_gettid), SIGINT,
              &origin);
  };
  EXPECT_EXIT(type_twice(), testing::ExitedWithCode(130), "");
}

TEST(InterruptsDeathTest, AStopEndsAWriteThatNobodyReads) {
  for (const int descriptor : {STDOUT_FILENO, STDERR_FILENO}) {
    const auto write_until_it_fails = [descriptor] {
      const Interrupts& interrupts = HandleSignals();
      std::array<int, 2> ends = {};
      if (pipe(ends.data()) != 0) std::abort();
      dup2(ends[1], descriptor);
      std::raise(SIGTERM);
      std::thread([descriptor] {
        const std::string text(1000, 'x');
        while (write(descriptor, text.data(), text.size()) > 0) continue;
      }).join();
      std::_Exit(interrupts.stop_signal);
    };
    EXPECT_EXIT(write_until_it_fails(), testing::ExitedWithCode(SIGTERM), "");
  }
}

}  // namespace
}  // namespace sconce
