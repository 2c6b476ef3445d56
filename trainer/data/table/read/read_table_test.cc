#include "sconce/trainer/data/table/read/read_table.h"

#include <unicode/unistr.h>
#include <zlib.h>

#include <cmath>
#include <cstdlib>
#include <filesystem>
#include <random>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "absl/time/civil_time.h"
#include "sconce/base/testing/helpers.h"
#include "sconce/trainer/data/table/read/records.h"
#include "sconce/trainer/data/table/values/dates.h"
#include "sconce/trainer/data/table/values/numbers.h"
#include "sconce/trainer/testing/tables.h"

namespace sconce::internal {
namespace {

using ::testing::AllOf;
using ::testing::Contains;
using ::testing::HasSubstr;
using ::testing::IsEmpty;

std::string Encode(const std::string& text, const char* encoding) {
  std::string bytes(text.size() * 4 + 8, '\0');
  bytes.resize(icu::UnicodeString::fromUTF8(text).extract(
      0, text.size(), bytes.data(), bytes.size(), encoding));
  return bytes;
}

TEST(NumberTest, ReadsWhatPeopleWrite) {
  for (const char* text :
       {"-1234.5", "-1,234.5", "-1 234.5", "-1'234.5", "(1,234.50)", "1234.5-",
        "\u22121234.5", "-1.2345E+3", "-$1,234.5", "-1234.5 €", "-１２３４.5",
        "-1234.50000000000000000000"}) {
    EXPECT_EQ(ParseQuantity(text).readings, (Readings{-1234.5})) << text;
  }
  EXPECT_EQ(ParseQuantity("1\u00A0234,5").readings,
            (Readings{std::nullopt, 1234.5}));
  EXPECT_EQ(ParseQuantity("1.250").readings, (Readings{1.25, 1250}));
  EXPECT_EQ(ParseQuantity("12,34,567").readings, (Readings{1234567}));
  EXPECT_EQ(ParseQuantity("10²").unit, "²");
  for (const char* text : {"", "-", ".", "1.2.3", "1,23,4", "1 2", "--1", "inf",
                           "1e39", "0x10", "3+", "1-2"}) {
    EXPECT_FALSE(AnyOf(ParseQuantity(text).readings)) << text;
  }
}

TEST(NumberTest, ReadsMoney) {
  for (const char* text :
       {"$ (604.90)", "($ 604.90)", "(604.90) €", "USD -604.9", "-R$ 604.90",
        "Rs. (604.90)", "-604.90 CHF"}) {
    const Quantity quantity = ParseQuantity(text);
    EXPECT_EQ(quantity.readings, (Readings{-604.9})) << text;
    EXPECT_TRUE(IsCurrency(quantity.unit)) << text;
  }
  for (const char* text : {"USD", "ABC 12", "(1) yes", "$ (1", "(-1)", "()"}) {
    EXPECT_FALSE(AnyOf(ParseQuantity(text).readings)) << text;
  }
  EXPECT_EQ(Show(Read("y,x\n$56.5M,1\n$880K,2\n-$1.5 bn,3\n$12,4")),
            "56500000 1 / 880000 2 / -1500000000 3 / 12 4");
  EXPECT_EQ(Show(Read("y,a,b\n1,$ (2.5),R$ 4\n1, $ - ,R$ 5")),
            "1 -2.5 4 / 1 0 5");
}

TEST(NumberPropertyTest, TheQuickWayAgreesWithStrtod) {
  std::mt19937_64 random(1);
  for (int i = 0; i < 20'000; ++i) {
    const double value = std::ldexp(static_cast<std::int64_t>(random()),
                                    -static_cast<int>(random() % 100));
    const int decimals = random() % 22;
    const std::string text = i % 2 ? absl::StrFormat("%.*f", decimals, value)
                                   : absl::StrFormat("%.*e", decimals, value);
    ASSERT_DOUBLE_EQ(ParsePlainNumber(text, kDecimalPoint).value(),
                     std::strtod(text.c_str(), nullptr))
        << text;
    ASSERT_FALSE(ParsePlainNumber(text + ":123", kDecimalPoint)) << text;
  }
}

TEST(NumberPropertyTest, TheQuickestWayAgreesWithTheQuickWay) {
  std::mt19937_64 random(1);
  std::string text = "y,a,b";
  for (int i = 0; i < 30'000; ++i) {
    const double value = std::ldexp(static_cast<std::int64_t>(random()),
                                    -static_cast<int>(random() % 80));
    const std::string cell =
        absl::StrFormat("%.*f", static_cast<int>(random() % 19), value);
    const char* const line_end = i % 2 > 0 ? "\n" : "\r\n";
    absl::StrAppend(&text, i % 3 > 0 ? "," : line_end, cell);
    double parsed = 0;
    if (ParsePlainRow((cell + Repeat("\n", 41)).c_str(), ',', ".", &parsed) !=
        nullptr) {
      ASSERT_EQ(parsed, ParsePlainNumber(cell, kDecimalPoint)) << cell;
    } else {
      ASSERT_GE(cell.size(), 19) << cell;
    }
  }
  // A word for no value turns the quickest way off.
  EXPECT_TRUE(Show(Read(text)) == Show(Read(text, {.missing = {"none"}})));
  EXPECT_THAT(Read(text + "\n1,2,3,4"),
              FailsWith(HasSubstr("line 10002: has 4 cells")));
}

TEST(DateTest, ReadsTheUsualSpellings) {
  for (const char* text :
       {"2024-01-31", "2024/1/31", "31/01/2024", "1/31/24", "31.01.2024",
        "31-Jan-24", "January 31st, 2024", "Wed, 31 Jan 2024 00:00:00 GMT",
        "2024-01-31T00:00:00.000Z", "2024-01-30 22:30-01:30",
        "1/31/2024 12:00 AM"}) {
    EXPECT_EQ(Pick(ParseDate(text), kUnsettled), 19753) << text;
  }
  EXPECT_EQ(ParseDate("01/02/1970 6:00 pm"), (Readings{31.75, 1.75}));
  for (const char* text :
       {"2023-02-29", "13/13/2024", "1.2.10", "555-12-3456", "May", "25:00"}) {
    EXPECT_FALSE(AnyOf(ParseDate(text))) << text;
  }
}

TEST(ReadTableTest, LooksPastWhatSurroundsTheData) {
  for (const char* text :
       {"x,y\n1,2\n3,4", "Y\n\nReport,\n x , Y \n1,2\n,\n \n3,4\n\x1A",
        "sep=|\nx|y\n1|2|\n3|4|\n", ",x,y,\n0,1,2,\n1,3,4,\n",
        "\"A\" title, \"cut\nx\ty\r1\t2\r3\t4\rTotal\t6\r"}) {
    EXPECT_EQ(Show(Read(text)), "2 1 / 4 3") << text;
  }
  EXPECT_EQ(Show(Read("x  y\n 1 2\n3   4\n", {.delimiter = ' '})), "2 1 / 4 3");
  EXPECT_EQ(Show(Read("x,y\nTotal,1\nPart,2\nTotal,3")),
            "1 'Total' / 2 'Part' / 3 'Total'");
}

TEST(ReadTableTest, TellsMissingValuesFromCategories) {
  EXPECT_EQ(
      Show(Read("y,x\n+,-\n-,?\nNone,-9\nNA,1\n+,2", {.missing = {"-9"}})),
      "'+' _ / '-' _ / 'None' _ / '+' 2");
  EXPECT_EQ(Show(Read("y,x\nNA,1\n,2", {.usual_missing = false})), "'NA' 1");
}

TEST(ReadTableTest, AsksWhereTheFileIsAmbiguous) {
  EXPECT_THAT(Read("y;x\n1;1.250\n"),
              FailsWith(AllOf(HasSubstr("line 2: \"1.250\""),
                              HasSubstr("data.decimal"))));
  EXPECT_EQ(Show(Read("y;x\n1;1.250\n", {.decimal = kDecimalComma})), "1 1250");
  EXPECT_EQ(Show(Read("y;x\n1,5;1.250\n")), "1.5 1250");
  EXPECT_EQ(Show(Read("y,x\n1,1.250\n")), "1 1.25");
  EXPECT_THAT(Read("y,x\n1,\"1,250\"\n"), FailsWith(HasSubstr("data.decimal")));
  EXPECT_THAT(Read("y,x\n1,01/02/1970\n"),
              FailsWith(HasSubstr("data.date_order")));
  EXPECT_EQ(Show(Read("y,x\n1,01/02/1970\n", {.date_order = kMonthFirst})),
            "1 1");
}

TEST(ReadTableTest, OneCellDoesNotDecideAgainstMany) {
  const std::string odd = "1,\"52,50\"\n";
  const auto asks =
      FailsWith(AllOf(HasSubstr("\"52,50\""), HasSubstr("data.decimal")));
  for (const int rows : {199, 3000}) {
    EXPECT_THAT(Read("y,x\n" + Repeat("1,\"50,110\"\n", rows) + odd), asks);
    EXPECT_THAT(Read("y,x\n" + Repeat("1,5.130\n", rows) + odd), asks);
  }
  EXPECT_THAT(Read("y,x\n0.5,5.130\n" + odd), asks);
  // Other columns, or the delimiter, may bear it out.
  EXPECT_EQ(Show(Read("y,x\n" + Repeat("\"0,5\",5.250\n", 30) + odd)),
            Repeat("0.5 5250 / ", 30) + "1 52.5");
  EXPECT_EQ(Show(Read("y;x\n" + Repeat("1;5,250\n", 30) + "1;2,5")),
            Repeat("1 5.25 / ", 30) + "1 2.5");

  const std::string last = "1,13/01/1970";
  EXPECT_THAT(Read("y,x\n" + Repeat("1,02/01/1970\n1,02/01/1971\n", 20) + last),
              FailsWith(AllOf(HasSubstr("line 42: \"13/01/1970\""),
                              HasSubstr("data.date_order"))));
  EXPECT_EQ(
      Show(Read("y,x\n" + Repeat("1,02/01/1970\n1,12/01/1970\n", 5) + last)),
      Repeat("1 1 / 1 11 / ", 5) + "1 12");
}

TEST(ReadTableTest, CodesAndCompactDatesAreNotQuantities) {
  EXPECT_EQ(
      Show(Read(
          "y,a,Zip "
          "Code,start_date,n,zip_area\n1,00501,10001,19700102,19700102,12\n"
          "2,10001,94105,19700201,19700201,34")),
      "1 '00501' '10001' 1 19700102 12 / 2 '10001' '94105' 31 19700201 34");
  EXPECT_EQ(Show(Read("y,a\n" + Repeat("1,90210\n", 3000) + "1,00501")),
            Repeat("1 '90210' / ", 3000) + "1 '00501'");
  EXPECT_THAT(Read("y,date\n1,20230101\n1,20230102\n1,20231301"),
              FailsWith(HasSubstr("line 4: \"20231301\"")));
}

TEST(ReadTableTest, ExplainsAHeaderThatLacksTheRowNames) {
  const std::string text = "\"x\",\"y\"\n\"1\",1,2\n\"2\",3,4\n";
  EXPECT_THAT(
      Read(text, {.skip_bad_rows = true}),
      FailsWith(AllOf(HasSubstr("line 1"), HasSubstr("row.names=FALSE"))));
  EXPECT_EQ(Show(Read("," + text)), "2 1 / 4 3");
}

TEST(ReadTableTest, LateRowsCountAsEarlyOnesDo) {
  EXPECT_EQ(Show(Read("y,x\n" + Repeat("1,01/02/1970\n", 3000) +
                      Repeat("1,01/13/1970\n", 40))),
            Repeat("1 1 / ", 3000) + Repeat("1 12 / ", 39) + "1 12");
  EXPECT_EQ(
      Show(Read("y;x;z\n" + Repeat("1;2;\n", 3000) + "1;1.250;a\n1;2,5;b")),
      Repeat("1 2 _ / ", 3000) + "1 1250 'a' / 1 2.5 'b'");
  EXPECT_EQ(Show(Read(Encode("y,x\n" + Repeat("1,2\n", 20000) + "1,2 €",
                             "windows-1252"),
                      {.encoding = "windows-1252"})),
            Repeat("1 2 / ", 20000) + "1 2");
}

TEST(ReadTableTest, NamesBadRowsOrCountsThem) {
  const std::string good = "y,x\n\"a\nb\",1\n" + Repeat("a,2\n", 3000);
  for (const auto& [row, cause] :
       {std::pair("a,two", "\"two\" in column \"x\" is not a number"),
        {"a,inf", "\"inf\""},
        {"a,2 kg", "\"2 kg\""},
        {"a", "has 1 cell, but the table has 2"},
        {"a,2,", "has 3 cells"},
        {"\"a,2", "a quote is not closed"},
        {"y,x", "repeats the header"}}) {
    const std::string text = good + row + "\na,\"3\"\n";
    EXPECT_THAT(Read(text),
                FailsWith(HasSubstr(absl::StrCat("line 3004: ", cause))));
    const auto table = Read(text, {.skip_bad_rows = true});
    ASSERT_OK(table);
    EXPECT_EQ(table->cells.rows(), 3002);
    EXPECT_THAT(table->warnings, Contains(HasSubstr("skipped 1 bad row")));
  }
}

TEST(ReadTableTest, WarnsOfCategoriesThatAreMostlyNumbers) {
  const auto table = Read("y,doors\n" + Repeat("a,2\na,4\na,more\n", 9));
  ASSERT_OK(table);
  EXPECT_EQ(table->columns[1].format.kind, ColumnKind::kText);
  EXPECT_THAT(table->warnings, Contains(HasSubstr("line 4")));
}

TEST(ReadTableTest, KeepsTheDigitsOfTimestamps) {
  EXPECT_EQ(Show(Read("y,t\n1,1700000001\n1,1700000002")),
            "1 1700000001 / 1 1700000002");
  // A few values that stand for none do not cost the others their digits.
  std::string text = "y,t\n1,0\n";
  for (int i = 0; i < 30; ++i)
    absl::StrAppend(&text, "1,", 1700000000 + i, "\n");
  EXPECT_THAT(Show(Read(text)), HasSubstr("1 1700000028 / 1 1700000029"));
}

TEST(ReadTableTest, KeepsEveryDigitOfALargeTarget) {
  const auto table = Read("y,x\n" + Repeat("1700000000,1\n", 3000) +
                          "1700000012.345678,1\n1700000060.000001,2");
  ASSERT_OK(table);
  const Column& target = table->columns[0];
  EXPECT_EQ(target.ValueIn(table->cells.row(3000), 0), 1700000012.345678);
  EXPECT_EQ(target.ValueIn(table->cells.row(3001), 0), 1700000060.000001);
}

TEST(ReadTableTest, CellsBeyondTheirShareOfMemoryGoToDisk) {
  std::string text = "y,x\n";
  for (int i = 0; i < 200'000; ++i) absl::StrAppend(&text, i, ",", -i, "\n");
  const std::filesystem::path folder = NewTestFolder();
  const auto table =
      Read(text, {.most_bytes_in_memory = 1 << 20, .cache_folder = folder});
  ASSERT_OK(table);
  EXPECT_TRUE(table->cells.is_on_disk());
  EXPECT_TRUE(std::filesystem::is_empty(folder));
  std::vector<float> cells(2 * 199'990);
  table->cells.CopyRows(10, 199'990, cells.data());
  for (int i = 10; i < 200'000; ++i) {
    ASSERT_EQ(table->cells.row(i)[0], i);
    ASSERT_EQ(cells[2 * (i - 10) + 1], -i);
  }
}

TEST(ReadTableTest, RefusesWhatIsNoTable) {
  EXPECT_THAT(Read(""), FailsWith("is empty"));
  EXPECT_THAT(Read("x,y\n"), FailsWith("has no rows of data"));
  EXPECT_THAT(Read("PK\3\4"), FailsWith(HasSubstr("save the table as CSV")));
  EXPECT_THAT(Read(std::string(8, 0)), FailsWith(HasSubstr("is binary")));
  EXPECT_THAT(Read("x,y,x\n1,2,3"), FailsWith(HasSubstr("columns 1 and 3")));
  EXPECT_THAT(Read("5,1,7\n1,2,3"), FailsWith(HasSubstr("data.header=false")));
  EXPECT_THAT(Read("x,y\n1,2", {.encoding = "runes"}),
              FailsWith(HasSubstr("data.encoding")));
  EXPECT_THAT(
      Read("x,y\né,2\n\xE9,3"),
      FailsWith(AllOf(HasSubstr("line 3"), HasSubstr("data.encoding"))));
  EXPECT_THAT(Read(Encode("x,y\n1,2", "UTF-16LE")),
              FailsWith(HasSubstr("data.encoding")));
  EXPECT_THAT(Read("\uFEFFx,y\n1,2\n1,\xFF"),
              FailsWith(HasSubstr("line 3: the byte 0xFF")));
  EXPECT_THAT(Read("x,y\n1," + std::string(kMostCellBytes + 1, 'a')),
              FailsWith(HasSubstr("limit of 1 MiB")));
  EXPECT_THAT(Read("y" + Repeat(",x", kMostColumns)),
              FailsWith(HasSubstr("100000 columns")));
}

TEST(ReadTableTest, UnpacksGzipWithinALimit) {
  const std::filesystem::path path = NewTestFolder() / "table.gz";
  const std::string text = "x,y\n" + Repeat("1,2\n", 1000);
  gzFile file = gzopen(path.c_str(), "wb");
  gzwrite(file, text.data(), text.size());
  gzclose(file);
  EXPECT_EQ(Show(Read(*ListShards(path))), Show(Read(text)));
  EXPECT_THAT(Read(*ListShards(path), {.most_unpacked_bytes = 100}),
              FailsWith(HasSubstr("data.max_unpacked_bytes")));
  std::filesystem::resize_file(path, std::filesystem::file_size(path) - 3);
  EXPECT_THAT(Read(*ListShards(path)), FailsWith(HasSubstr("truncated")));
}

// Writes a random table in a random dialect, and notes what it holds.
class RandomTable {
 public:
  explicit RandomTable(int seed) : random_(seed) {
    if (OneIn(3)) text_ = absl::StrCat("Sales report", line_end_, line_end_);
    AddRow({OneIn(2) ? "y" : " Y ", "amount", "when"});
    // These settle the decimal mark and the order of dates.
    AddSample(0.5, absl::CivilDay(1999, 12, 31));
    for (int rows = OneIn(30) ? 3000 : Below(30); rows > 0; --rows) {
      AddSample((Below(80'000) - 40'000) / 8.0,
                absl::CivilDay(1970) + Below(30'000));
      if (OneIn(10)) text_ += line_end_;
    }
  }

  std::string Bytes() const {
    return Encode((is_marked() ? "\uFEFF" : "") + text_, encoding_.c_str());
  }

  // Small chunks put their borders everywhere.
  TableRequest Request() {
    return {.encoding = is_marked() ? "" : encoding_,
            .chunk_bytes = std::size_t{16} << Below(12)};
  }

  std::string Expected() const { return absl::StrJoin(expected_, " / "); }

 private:
  bool is_marked() const { return wants_mark_ && encoding_ != "windows-1252"; }
  int Below(int limit) { return random_() % limit; }
  bool OneIn(int count) { return Below(count) == 0; }
  std::string OneOf(const std::vector<std::string>& items) {
    return items[Below(items.size())];
  }

  void AddRow(std::vector<std::string> cells) {
    for (std::string& cell : cells) {
      if (OneIn(5) ||
          cell.find_first_of(delimiter_ + "\"\n") != std::string::npos) {
        cell = "\"" + absl::StrReplaceAll(cell, {{"\"", "\"\""}}) + "\"";
      }
      if (OneIn(8)) cell = absl::StrCat(" ", cell, " ");
    }
    absl::StrAppend(&text_, absl::StrJoin(cells, delimiter_), line_end_);
  }

  std::string Spell(absl::CivilDay day) const {
    return absl::StrReplaceAll(date_pattern_, {{"Y", absl::StrCat(day.year())},
                                               {"M", absl::StrCat(day.month())},
                                               {"D", absl::StrCat(day.day())}});
  }

  void AddSample(double amount, absl::CivilDay day) {
    const std::string label =
        OneOf({"plain", "a, b; c", "say \"é\"", "two\nlines", "ü€"});
    const bool is_missing = !expected_.empty() && OneIn(10);
    const std::string number =
        absl::StrReplaceAll(OneIn(4) ? absl::StrFormat("%.8e", amount)
                                     : absl::StrFormat("%.10g", amount),
                            {{".", decimal_mark_}});
    AddRow({label, is_missing ? OneOf({"", "NA", "?"}) : number, Spell(day)});
    expected_.push_back(
        absl::StrCat("'", absl::StrReplaceAll(label, {{"\n", " "}}), "' ",
                     is_missing ? "_" : absl::StrFormat("%.10g", amount), " ",
                     day - absl::CivilDay(1970)));
  }

  std::mt19937 random_;
  std::string delimiter_ = OneOf({",", ";", "\t", "|"});
  std::string line_end_ = OneOf({"\n", "\r\n", "\r"});
  std::string decimal_mark_ = OneOf({".", ","});
  std::string date_pattern_ =
      OneOf({"Y-M-D", "D/M/Y", "M/D/Y", "D.M.Y", "Y/M/D 0:00"});
  std::string encoding_ =
      OneOf({"UTF-8", "UTF-16LE", "UTF-16BE", "windows-1252"});
  bool wants_mark_ = OneIn(2);
  std::string text_;
  std::vector<std::string> expected_;
};

TEST(ReadTablePropertyTest, ChunksChangeNoRowOfAnyText) {
  const std::vector<std::string> pieces = {
      "1", "-2.5", "a", ",", ",", "\"", "\"\"", " ", "\n", "\n", "\r\n", "\r"};
  std::mt19937 random(1);
  for (int round = 0; round < 2000; ++round) {
    std::string text = "y,x\n5,6\n";
    for (int i = 0; i < 60; ++i) text += pieces[random() % pieces.size()];
    TableRequest request = {.delimiter = ',', .skip_bad_rows = true};
    const std::string whole = Show(Read(text, request));
    request.chunk_bytes = 16;
    ASSERT_EQ(Show(Read(text, request)), whole) << text;
  }
}

TEST(ReadTablePropertyTest, EveryDialectGivesTheSameCells) {
  for (int seed = 0; seed < 300; ++seed) {
    RandomTable written(seed);
    const absl::StatusOr<Table> table =
        Read(written.Bytes(), written.Request());
    ASSERT_EQ(Show(table), written.Expected()) << "seed " << seed;
    EXPECT_THAT(table->warnings, IsEmpty());
  }
}

}  // namespace
}  // namespace sconce::internal
