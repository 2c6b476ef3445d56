#include "sconce/checkpoint/store/crc32c.h"

#include <random>
#include <string>

#include "absl/crc/crc32c.h"
#include "sconce/base/testing/helpers.h"

namespace sconce {
namespace {

TEST(Crc32cTest, GivesThePublishedCheckValue) {
  EXPECT_EQ(Crc32c("123456789"), 0xe3069283);
  EXPECT_EQ(Crc32c(""), 0);
}

TEST(Crc32cTest, AgreesWithAbseilWhereverItIsSplit) {
  std::mt19937 random(1);
  std::string bytes(20000, '\0');
  for (char& byte : bytes) byte = static_cast<char>(random());
  for (int i = 0; i < 2000; ++i) {
    const std::string_view whole =
        std::string_view(bytes).substr(random() % 16, random() % bytes.size());
    const std::string_view head = whole.substr(0, random() % bytes.size());
    const std::string_view tail = whole.substr(head.size());
    const auto expected =
        static_cast<std::uint32_t>(absl::ComputeCrc32c(whole));
    ASSERT_EQ(Crc32c(tail, Crc32c(head)), expected);
  }
}

}  // namespace
}  // namespace sconce
