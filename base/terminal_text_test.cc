#include "sconce/base/terminal_text.h"

#include <gtest/gtest.h>

#include <sstream>

namespace sconce::internal {
namespace {

TEST(TerminalTextTest, KeepsTextInAnyScript) {
  constexpr char kText[] = "café\t猫 \U0001F408 \"a\\b\"\n";
  EXPECT_EQ(EscapeForTerminal(kText), kText);
}

TEST(TerminalTextTest, EscapesWhatCouldDriveATerminal) {
  EXPECT_EQ(EscapeForTerminal("\x1b[31m\r\a\x7f"), R"(\033[31m\r\007\177)");
  EXPECT_EQ(EscapeForTerminal("\xc2\x9b"), R"(\302\233)");
  EXPECT_EQ(EscapeForTerminal("\xe2\x80\xae\xe2\x80\xac"),
            R"(\342\200\256\342\200\254)");
  EXPECT_EQ(EscapeForTerminal("caf\xe9!"), R"(caf\351!)");
  EXPECT_EQ(EscapeForTerminal("\xc1\x81\xe7\x8c"), R"(\301\201\347\214)");
}

TEST(TerminalTextTest, AStreamEscapesWholeCharactersAndSharesFailures) {
  std::ostringstream out;
  EscapingStream escaping(out);
  escaping << '\xc3' << '\xa9' << "\x1b\n" << 7 << std::flush;
  EXPECT_EQ(out.str(), "é\\033\n7");
  out.setstate(std::ios::badbit);
  EXPECT_FALSE(escaping.flush().good());
}

}  // namespace
}  // namespace sconce::internal
