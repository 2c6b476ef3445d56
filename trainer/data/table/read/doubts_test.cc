// The target and the rows are never altered on a guess.

#include <functional>
#include <string>

#include "absl/strings/str_cat.h"
#include "sconce/base/testing/helpers.h"
#include "sconce/trainer/testing/tables.h"

namespace sconce::internal {
namespace {

using ::testing::AllOf;
using ::testing::ElementsAre;
using ::testing::HasSubstr;

auto Stops(const std::string& cell, const std::string& field) {
  return FailsWith(AllOf(HasSubstr(cell), HasSubstr(field)));
}

TableRequest Target(const std::string& name) {
  return {
      .columns = {{.name = name, .field = "data.target", .is_target = true}}};
}

// As for a model that was trained on two columns of numbers, "a" and "b".
TableRequest ToPredict() {
  const CellFormat number = {.kind = ColumnKind::kNumber,
                             .convention = kDecimalPoint};
  return {.columns = {{.name = "a", .format = number},
                      {.name = "b", .format = number, .was_complete = true}},
          .trained = TrainedLayout(),
          .keep_every_row = true};
}

std::string Column30(const std::function<std::string(int)>& cell) {
  std::string text = "y,x\n";
  for (int i = 0; i < 30; ++i) absl::StrAppend(&text, "5,", cell(i), "\n");
  return text;
}

TEST(DoubtsTest, ARowOfDataIsNoHeader) {
  const std::string text =
      "u,7,2237\nv,1,2581\nu,3,2431\nv,3,2738\nu,2,1\nu,1,1\n";
  EXPECT_THAT(Read(text, Target("3")), Stops("line 3", "data.header=false"));
  EXPECT_THAT(Read(text, Target("7")), Stops("line 1", "data.header=false"));
  EXPECT_THAT(Read(text, Target("u")), Stops("\"u\"", "data.header=false"));

  EXPECT_EQ(Show(Read("0,1,2\n5,6,7", Target("2"))), "7 5 6");
  EXPECT_EQ(Show(Read("land,2019,2020,2021\na,5,6,7", Target("2021"))),
            "7 'a' 5 6");
  TableRequest request = Target("550");
  EXPECT_THAT(Read("400,550\n1,2", request), Stops("550", "header_line=1"));
  request.header_line = 1;
  EXPECT_EQ(Show(Read("400,550\n1,2", request)), "2 1");
}

TEST(DoubtsTest, SpacesNeedTheirField) {
  TableRequest request = Target("2");
  request.header = false;
  EXPECT_THAT(Read("  0.5  2\n 1.5  4\n", request),
              FailsWith(HasSubstr("data.delimiter")));
  request.delimiter = ' ';
  EXPECT_EQ(Show(Read("  0.5  2\n 1.5  4\n", request)), "2 0.5 / 4 1.5");
}

TEST(DoubtsTest, ZeroAndOneAndCodesAreClasses) {
  EXPECT_EQ(Show(Read("y,x\n1.0,0\n0,1\nNA,1")), "'1' 0 / '0' 1");
  EXPECT_EQ(Show(Read("y,x\n007,0\n13,1")), "'007' 0 / '13' 1");
  EXPECT_EQ(Show(Read("y,x\n0,0\n1,1\n0.5,2")), "0 0 / 1 1 / 0.5 2");
  const std::string binary = "y,x\n" + Repeat("0,1\n1,2\n", 2000);
  EXPECT_EQ(Read(binary)->columns[0].format.kind, ColumnKind::kText);
  EXPECT_EQ(Read(binary + "2,3")->columns[0].format.kind, ColumnKind::kNumber);
  EXPECT_EQ(Read(binary + "02,3")->columns[0].spellings.size(), 3);
}

TEST(DoubtsTest, ACommonNaMayBeAClass) {
  const std::string text = "y,x\n" + Repeat("EU,1\nNA,NA\n", 2);
  EXPECT_THAT(Read(text), Stops("line 3: \"NA\"", "data.usual_missing"));
  EXPECT_EQ(Show(Read(text, {.usual_missing = false})),
            "'EU' 1 / 'NA' _ / 'EU' 1 / 'NA' _");
  EXPECT_EQ(Show(Read(text, {.missing = {"NA"}})), "'EU' 1 / 'EU' 1");
  EXPECT_EQ(Read(text + Repeat("EU,1\n", 40))->cells.rows(), 42);
}

TEST(DoubtsTest, QuantitiesInAnUnknownFormAreNoCategories) {
  const auto stops = Stops("in column \"x\"", "data.categorical");
  EXPECT_THAT(Read("y,x\n1,Sep-63\n2,Jan-05"), stops);
  EXPECT_THAT(Read(Column30([](int i) {
                return absl::StrCat(i, i % 2 ? " kg" : " lb");
              })),
              stops);
  EXPECT_THAT(Read(Column30([](int i) { return absl::StrCat("2h ", i, "m"); })),
              stops);
  EXPECT_THAT(Read("y,x\n1,31/01/63\n2,31/01/99"), Stops("\"x\"", "century"));

  EXPECT_OK(Read("y,x\n1,31/01/2063\n2,31/01/1999"));
  EXPECT_OK(Read(Column30([](int i) { return absl::StrCat("C", i); })));
  EXPECT_OK(
      Read(Column30([](int i) { return absl::StrCat("555-01", i, "9"); })));
  EXPECT_OK(Read(Column30([](int i) {
    return absl::StrCat(i, " ", std::string(i + 1, 'a'), " Street");
  })));
}

TEST(DoubtsTest, ASecondRowOfTheHeaderIsNoSample) {
  const std::string text =
      "y,x\nResponse,Response\n" + Repeat("Bike,Yes\nCar,No\n", 5);
  EXPECT_THAT(Read(text), Stops("line 2", "data.doubtful_rows"));
  EXPECT_EQ(Read(text, {.doubtful_rows = DoubtfulRows::kSkip})->cells.rows(),
            10);
  EXPECT_EQ(Read(text, {.doubtful_rows = DoubtfulRows::kKeep})->cells.rows(),
            11);
  EXPECT_EQ(Read(text, {.is_version_1 = true})->cells.rows(), 11);
  EXPECT_EQ(Show(Read("y,x,c\n[kg],mm,\n2,3,a\n4,5,b")), "2 3 'a' / 4 5 'b'");
  EXPECT_EQ(
      Read("y,x\nWalk,Yes\n" + Repeat("Bike,Yes\nCar,No\n", 5))->cells.rows(),
      11);
}

TEST(DoubtsTest, ATotalIsLeftOutIfItAddsUp) {
  const auto table =
      Read("g,y\na,4\nb,6\nTotal,10\n\nAverage:,5\nMax,6\nSource: us,\n");
  ASSERT_EQ(Show(table), "4 'a' / 6 'b'");
  EXPECT_THAT(table->warnings, ElementsAre(HasSubstr("line 4")));
  EXPECT_EQ(Show(Read("g,y\na,4\nb,6\nMean,5\n" + Repeat(",\n", 999),
                      {.chunk_bytes = 256})),
            "4 'a' / 6 'b'");
  EXPECT_EQ(Show(Read("g,y\nAverage,1\nSum,2\na,3\nMax,4")),
            "1 'Average' / 2 'Sum' / 3 'a' / 4 'Max'");

  const std::string firms = "firm,y\nEni,4\nShell,6\nTotal,5";
  EXPECT_THAT(Read(firms), Stops("line 4", "data.doubtful_rows"));
  EXPECT_EQ(Read(firms, {.doubtful_rows = DoubtfulRows::kKeep})->cells.rows(),
            3);
  EXPECT_EQ(Read(firms, {.doubtful_rows = DoubtfulRows::kSkip})->cells.rows(),
            2);
  EXPECT_EQ(Read(firms, {.is_version_1 = true})->cells.rows(), 2);
}

TEST(DoubtsTest, NewRowsStayInLine) {
  EXPECT_EQ(Show(Read(",\na,b\n1,2\n\n,\n3,4\n,\n,\n", ToPredict())),
            "1 2 / _ _ / 3 4");
  EXPECT_EQ(Show(Read("a,b\n-,-\n1,2\n3,4\nTotal,6", ToPredict())),
            "_ _ / 1 2 / 3 4");
  EXPECT_EQ(Show(Read("a,b\nkg,m\n1,2\n3,4", ToPredict())), "1 2 / 3 4");
  EXPECT_EQ(Show(Read("a,b\nNA,NA\n1,2\n3,4", ToPredict())), "_ _ / 1 2 / 3 4");
  EXPECT_EQ(Show(Read("n,a,b\nEni,1,2\nTotal,7,9", ToPredict())), "1 2 / 7 9");
  TableRequest one = ToPredict();
  one.columns.pop_back();
  EXPECT_EQ(Show(Read("a\n1\n\n3\n\n", one)), "1 / _ / 3");
}

TEST(DoubtsTest, AColumnThatWasNeverMissingCannotBeEmpty) {
  EXPECT_THAT(Read("a,b\n1,\n2,NA", ToPredict()), Stops("\"b\"", "no value"));
  EXPECT_EQ(Show(Read("a,b\n1,", ToPredict())), "1 _");
  EXPECT_EQ(Show(Read("a,b\n,1\n,2", ToPredict())), "_ 1 / _ 2");
}

}  // namespace
}  // namespace sconce::internal
