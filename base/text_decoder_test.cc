#include "sconce/base/text_decoder.h"

#include <string>

#include "sconce/base/testing/helpers.h"

namespace sconce::internal {
namespace {

using std::string_literals::operator""s;
using ::testing::AllOf;
using ::testing::HasSubstr;
using ::testing::StartsWith;

std::string Text(const std::string& bytes, const std::string& name = "") {
  const absl::StatusOr<std::string> text = DecodeText(bytes, {name, "field"});
  return text.ok() ? *text : std::string(text.status().message());
}

TEST(TextDecoderTest, FollowsTheMarkAndThenTheName) {
  EXPECT_EQ(Text("é€"), "é€");
  EXPECT_EQ(Text("\uFEFFé", "windows-1252"), "é");
  EXPECT_EQ(Text("\xFF\xFE\xE9\0"s), "é");
  EXPECT_EQ(Text("\xFE\xFF\0\xE9"s), "é");
  EXPECT_EQ(Text("\xE9\0"s, "utf-16le"), "é");
  EXPECT_EQ(Text("\xE9\x80", "windows-1252"), "é€");
  EXPECT_EQ(Text("é", "windows-1252"), "Ã©");
  EXPECT_EQ(Text("+/v8"), "+/v8");
  EXPECT_EQ(Text(""), "");
  EXPECT_EQ(Text("a", "runes"), "field: \"runes\" is not an encoding");
}

TEST(TextDecoderTest, ABadByteStopsWithItsLine) {
  EXPECT_THAT(Text("é\r\nb\rc\n\xE9,x"),
              AllOf(StartsWith("line 4: the byte 0xE9 is not UTF-8"),
                    HasSubstr("set field")));
  EXPECT_THAT(Text("\xFF\xFE\n\0\n\0\0\xDC"s), StartsWith("line 3: "));
  EXPECT_THAT(Text(std::string(100'000, '\n') + "\xC3"),
              StartsWith("line 100001: the byte 0xC3"));
}

TEST(TextDecoderTest, CharactersMayStraddlePieces) {
  for (int padding = 0; padding < 4; ++padding) {
    std::string text(padding, 'a');
    std::string latin = text;
    std::string euros = text;
    for (int i = 0; i < 70'000; ++i) {
      text += "😀";
      latin += '\x80';
      euros += "€";
    }
    EXPECT_TRUE(Text(text) == text);
    EXPECT_TRUE(Text(latin, "windows-1252") == euros);
  }
}

}  // namespace
}  // namespace sconce::internal
