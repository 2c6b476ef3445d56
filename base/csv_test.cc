#include "sconce/base/csv.h"

#include <random>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/str_replace.h"
#include "sconce/base/testing/helpers.h"

namespace sconce::internal {
namespace {

TEST(CsvTest, GuardsFormulasAndLeavesOtherText) {
  const std::vector<std::pair<std::string, std::string>> cases = {
      {"=1+1", "'=1+1"},  {" @x", "' @x"},      {"a;-b", "\"a;'-b\""},
      {"＝1", "'＝1"},    {"'=1", "''=1"},      {"'tis", "'tis"},
      {"-2.5", "-2.5"},   {"-inf", "'-inf"},    {"", "\"\""},
      {"\xFF", "\uFFFD"}, {"a\"", "\"a\"\"\""}, {"(-2, -1]", "\"(-2, -1]\""}};
  for (const auto& [text, cell] : cases) EXPECT_EQ(CsvCell(text), cell);
  EXPECT_EQ(CsvRow(std::vector<std::string>{"a,b", "c"}), "\"a,b\",c\n");
}

TEST(CsvPropertyTest, TheGuardsComeOffAgain) {
  const std::string letters = "a1 '\"=-;,\t\r\n";
  std::mt19937 random(1);
  for (int round = 0; round < 20'000; ++round) {
    std::string text(random() % 7, ' ');
    for (char& c : text) c = letters[random() % letters.size()];
    std::string cell = CsvCell(text);
    if (cell.starts_with('"')) {
      cell = absl::StrReplaceAll(cell.substr(1, cell.size() - 2),
                                 {{"\"\"", "\""}});
    }
    ASSERT_EQ(WithoutFormulaGuards(cell), text);
  }
}

}  // namespace
}  // namespace sconce::internal
