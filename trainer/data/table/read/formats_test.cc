// JSON Lines, Parquet and tables in several files.

#include <filesystem>
#include <random>
#include <string>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "sconce/base/status.h"
#include "sconce/base/testing/helpers.h"
#include "sconce/trainer/testing/tables.h"

namespace sconce::internal {
namespace {

using ::testing::AllOf;
using ::testing::HasSubstr;

absl::StatusOr<Table> ReadPath(const std::string& path,
                               const TableRequest& request = {}) {
  const absl::StatusOr<std::vector<Shard>> shards = ListShards(path);
  if (!shards.ok()) return shards.status();
  return Read(*shards, request);
}

std::string Stored(const std::string& name) {
  return "trainer/data/table/testdata/" + name;
}

absl::StatusOr<Table> ReadJson(std::string_view text,
                               const TableRequest& request = {}) {
  return Read({ShardInMemory(text, TableFormat::kJsonLines)}, request);
}

TEST(FormatsTest, TheSameRowsGiveTheSameCells) {
  const auto csv = ReadPath(Stored("rows.csv"));
  ASSERT_OK(csv);
  EXPECT_EQ(csv->cells.rows(), 60);
  // Python writes True, and the others true.
  const std::string expected = absl::AsciiStrToLower(Show(csv));
  for (const char* name : {"rows.jsonl", "rows.parquet", "part-*.parquet"}) {
    EXPECT_EQ(absl::AsciiStrToLower(Show(ReadPath(Stored(name)))), expected)
        << name;
    // A run's config may describe another file than this one.
    EXPECT_EQ(absl::AsciiStrToLower(
                  Show(ReadPath(Stored(name), {.decimal = kDecimalComma}))),
              expected)
        << name;
  }
}

TEST(JsonLinesTest, KeysMayComeInAnyOrderOrNotAtAll) {
  EXPECT_EQ(Show(ReadJson("{\"y\":2.125,\"a\":\"p\"}\r\n\n"
                          " {\"b\":NaN,\"a\":\"NaN \\\" NaN\",\"y\":3}\n"
                          "{\"y\":4,\"b\":1.250,\"a\":null}")),
            "2.125 'p' _ / 3 'NaN \" NaN' _ / 4 _ 1.25");
  EXPECT_EQ(Show(ReadJson(Repeat("{\"y\":2}\n", 99) + "{\"y\":3,\"late\":7}",
                          {.chunk_bytes = 64})),
            Repeat("2 _ / ", 99) + "3 7");
  EXPECT_EQ(Show(ReadJson(Repeat("{\"x\":2}\n", 99) + "{\"y\":3}",
                          {.chunk_bytes = 64})),
            "3 _");
}

TEST(JsonLinesTest, NamesBadLines) {
  const std::string good = "{\"y\":2,\"x\":1}\n";
  for (const auto& [line, cause] :
       {std::pair<std::string, std::string>("{\"y\":2,", "is not JSON"),
        {"[2]", "is not a JSON object"},
        {"{\"y\":2,\"y\":3}", "has the key \"y\" twice"},
        {"{\"x\":" + Repeat("[", 99), "is nested beyond the limit of 64"}}) {
    EXPECT_THAT(ReadJson(good + line),
                FailsWith(HasSubstr("line 2: " + cause)));
    EXPECT_EQ(Show(ReadJson(good + line, {.skip_bad_rows = true})), "2 1");
  }
  const std::string nested = good + "{\"y\":3,\"x\":{\"y\":[4]}}";
  EXPECT_THAT(ReadJson(nested),
              FailsWith(AllOf(HasSubstr("line 2: column \"x\""),
                              HasSubstr("data.drop"))));
  EXPECT_EQ(Show(ReadJson(nested, {.drop = {"x"}})), "2 / 3");
  EXPECT_THAT(ReadJson("[\n" + good + "]"), FailsWith(HasSubstr("lines=True")));
  EXPECT_THAT(ReadJson("{\n\"y\": 1\n}"), FailsWith(HasSubstr("line 1")));
}

TEST(ParquetTest, NamesWhatATableCannotHold) {
  const std::string path = Stored("odd.parquet");
  EXPECT_THAT(ReadPath(path), FailsWith(HasSubstr("\"list\" holds lists")));
  EXPECT_THAT(ReadPath(path, {.drop = {"list"}}),
              FailsWith(AllOf(HasSubstr("\"blob\""), HasSubstr("data.drop"))));
  EXPECT_THAT(ReadPath(path, {.drop = {"list", "blob"}}),
              FailsWith(HasSubstr("row 2: \"inf\"")));
  EXPECT_EQ(Show(ReadPath(path, {.drop = {"list", "blob", "x"}})), "1.5 / 2.5");
}

TEST(ParquetTest, DurationsAreSecondsInAnyUnit) {
  EXPECT_EQ(Show(ReadPath(Stored("durations.parquet"), {.drop = {"x"}})),
            "90 / 3");
  const Table table = OrThrow(ReadPath(Stored("durations.parquet")));
  EXPECT_EQ(table.cells.row(0)[1], 90);
}

TEST(JsonLinesTest, IsUtf8WhateverTheEncodingOfOtherFiles) {
  const char* const text = R"({"y": "höch", "x": 1})";
  EXPECT_EQ(Show(ReadJson(text, {.encoding = "windows-1252"})),
            Show(ReadJson(text)));
}

TEST(ParquetTest, RefusesWhatIsCutOrBeyondTheLimit) {
  EXPECT_THAT(ReadPath(Stored("rows.parquet"), {.most_unpacked_bytes = 2000}),
              FailsWith(HasSubstr("data.max_unpacked_bytes")));
  const std::string bytes = ReadTestFile(Stored("rows.parquet"));
  for (const std::size_t size :
       {std::size_t{3}, bytes.size() / 2, bytes.size() - 1}) {
    EXPECT_THAT(Read({ShardInMemory(std::string_view(bytes).substr(0, size),
                                    TableFormat::kParquet)}),
                FailsWith(HasSubstr("is damaged")));
  }
  EXPECT_THAT(Read(bytes), FailsWith(HasSubstr("end its name in .parquet")));
}

TEST(ParquetPropertyTest, DamageIsReadOrRefused) {
  const std::string sound = ReadTestFile(Stored("rows.parquet"));
  std::mt19937 random(1);
  int refused = 0;
  for (int round = 0; round < 300; ++round) {
    std::string bytes = sound;
    for (int i = 0; i < 3; ++i)
      bytes[random() % bytes.size()] = static_cast<char>(random());
    const auto table = Read({ShardInMemory(bytes, TableFormat::kParquet)});
    refused += static_cast<int>(!table.ok());
    if (table.ok()) EXPECT_LE(table->cells.rows(), 60);
  }
  EXPECT_GT(refused, 100);
}

TEST(TotalsTest, AreFoundUnderAnyLabel) {
  const std::string rows = "1,a,5\n2,b,6\n3,a,7\n4,b,8\n5,a,9\n";
  const auto read = [](const std::string& text, DoubtfulRows doubtful) {
    return Read({ShardInMemory(text)}, {.doubtful_rows = doubtful});
  };
  const std::string text =
      "y,kind,x\n" + rows + "15,Nord,35\n" + rows + "15,,35\n30,Summe,70\n";
  EXPECT_THAT(read(text, DoubtfulRows::kStop),
              FailsWith(HasSubstr("line 7: sums up")));
  EXPECT_EQ(OrThrow(read(text, DoubtfulRows::kSkip)).cells.rows(), 10);
  EXPECT_EQ(OrThrow(read(text, DoubtfulRows::kKeep)).cells.rows(), 13);
  EXPECT_THAT(read("y,kind,x\n15,All,35\n" + rows, DoubtfulRows::kStop),
              FailsWith(HasSubstr("line 2: sums up")));
}

TEST(ShardsTest, AFolderIsItsTablesInOrder) {
  const std::filesystem::path folder = NewTestFolder() / "a [b]";
  WriteTestFile(folder / "p10.csv", "Title\nx;y\n6;5\nTotal;5");
  WriteTestFile(folder / "p2.csv", "y,x\n2,3\n");
  WriteTestFile(folder / "p3.csv", "");
  WriteTestFile(folder / "q/p1.tsv", "Y\tX\n7\t8\n");
  for (const char* other : {"README.txt", "_SUCCESS", "._p2.csv",
                            "run/metrics.csv", "run/format_version"}) {
    WriteTestFile(folder / other, "step\n1");
  }
  EXPECT_EQ(Show(ReadPath(folder)), "2 3 / 5 6 / 7 8");
  EXPECT_EQ(Show(ReadPath(folder / "*.csv")), "2 3 / 5 6");
  EXPECT_EQ(
      Show(Read(*ListShards(folder, std::vector<std::string>{folder / "p1*"}))),
      "2 3 / 7 8");
  EXPECT_THAT(ReadPath(folder / "*.gz"), FailsWith("matches no file"));
  WriteTestFile(folder / "p.jsonl", "{\"y\":1}");
  EXPECT_THAT(ReadPath(folder), FailsWith(HasSubstr("choose with a glob")));
}

TEST(ShardsTest, ErrorsNameTheShard) {
  const std::filesystem::path folder = NewTestFolder();
  WriteTestFile(folder / "a.csv", "y,x\n" + Repeat("2,3\n", 30));
  for (const auto& [text, message] :
       {std::pair("y,x\n2,3\n4,five", "b.csv: line 3: \"five\""),
        {"y,x\n2,\xFF", "b.csv: line 2: the byte"},
        {"y\n2", "b.csv: has no column \"x\""},
        {"y,z,x\n2,3,4", "b.csv: has a column \"z\""}}) {
    WriteTestFile(folder / "b.csv", text);
    EXPECT_THAT(ReadPath(folder), FailsWith(HasSubstr(message)));
  }
  EXPECT_OK(ReadPath(folder, {.drop = {"z"}}));
}

}  // namespace
}  // namespace sconce::internal
