#include "sconce/base/gzip.h"

#include <string>

#include "sconce/base/testing/helpers.h"

namespace sconce::internal {
namespace {

using std::string_literals::operator""s;
using ::testing::StartsWith;

// As `printf abc | gzip -n` gives it.
std::string Member() {
  return "\x1f\x8b\x08\0\0\0\0\0\0\x03\x4b\x4c\x4a\x06\0\xc2\x41\x24\x35\x03\0\0\0"s;
}

std::string Unpack(const std::string& bytes) {
  std::string text(100, '\0');
  const auto size = ReadFully(Gunzipped(BytesOf(bytes)), text);
  return size.ok() ? text.substr(0, *size)
                   : std::string(size.status().message());
}

TEST(GzipTest, JoinsMembersAndSkipsPadding) {
  EXPECT_EQ(Unpack(Member() + Member() + "\0\0"s), "abcabc");
}

TEST(GzipTest, RefusesWhatIsCutOrDamaged) {
  for (std::size_t size = 0; size < Member().size(); ++size)
    EXPECT_THAT(Unpack(Member().substr(0, size)), StartsWith("truncated"));
  std::string altered = Member();
  altered[16] ^= 1;
  EXPECT_THAT(Unpack(altered), StartsWith("damaged"));
  EXPECT_THAT(Unpack(Member() + "text"), StartsWith("damaged"));
}

}  // namespace
}  // namespace sconce::internal
