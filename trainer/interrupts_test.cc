#include "sconce/trainer/interrupts.h"

#include <gtest/gtest.h>

#include <csignal>
#include <cstdlib>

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

}  // namespace
}  // namespace sconce
