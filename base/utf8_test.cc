#include "sconce/base/utf8.h"

#include <string>
#include <string_view>

#include "sconce/base/testing/helpers.h"

namespace sconce::internal {
namespace {

TEST(Utf8Test, EveryCharacterSurvivesARoundTrip) {
  for (char32_t character = 0; character <= 0x110000; ++character) {
    std::string text;
    AppendCharacter(character, text);
    std::string_view rest = text;
    const bool exists =
        character < 0xd800 || (character > 0xdfff && character < 0x110000);
    ASSERT_TRUE(TakeCharacter(rest) == (exists ? character : U'\ufffd'));
    ASSERT_TRUE(rest.empty());
  }
}

TEST(Utf8Test, RefusesMalformedSequences) {
  for (std::string_view bytes :
       {"\x80", "\xc3", "\xc3(", "\xc0\x80", "\xe0\x9f\xbf", "\xed\xa0\x80",
        "\xf4\x90\x80\x80", "\xf8\x88\x80\x80\x80"}) {
    EXPECT_FALSE(IsUtf8(bytes));
    EXPECT_FALSE(TakeCharacter(bytes).has_value());
  }
  EXPECT_EQ(ValidUtf8("é\xff€😀"), "é\ufffd€😀");
}

}  // namespace
}  // namespace sconce::internal
