#include <algorithm>
#include <filesystem>
#include <functional>
#include <memory>
#include <set>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "sconce/base/status.h"
#include "sconce/base/testing/helpers.h"
#include "sconce/config/load.h"
#include "sconce/registry/registry.h"
#include "sconce/trainer/data/files/fingerprint.h"
#include "sconce/trainer/data/loader/batches.h"
#include "sconce/trainer/data/table/streamed_rows.h"

namespace sconce::internal {
namespace {

using ::testing::HasSubstr;
using ::testing::IsEmpty;

constexpr char kStreams[] = "max_memory_bytes: 0";

// The target of each row is its number.
std::set<int> RowsOf(Dataset& dataset) {
  const at::Tensor targets =
      dataset.Gather({.indices = at::arange(dataset.size())})
          .at("target")
          .to(at::kInt);
  return {targets.const_data_ptr<int>(),
          targets.const_data_ptr<int>() + targets.numel()};
}

std::vector<int> Both(const std::set<int>& some, const std::set<int>& others) {
  std::vector<int> both;
  std::ranges::set_intersection(some, others, std::back_inserter(both));
  return both;
}

// A run's data, and what it would store.
struct LoadedRun {
  SplitPlan Resume() const {
    return {.fitted = fitted, .history = {.former = record, .is_own = true}};
  }
  SplitPlan WarmStart() const {
    return {.seed = 99,
            .fitted = fitted,
            .warm_start = fitted,
            .history = {.former = record}};
  }
  std::set<int> HeldOut() const {
    std::set<int> rows = RowsOf(*data->splits().val);
    rows.merge(RowsOf(*data->splits().test));
    return rows;
  }
  Dataset& train() const { return *data->splits().train; }

  std::shared_ptr<DataModule> data;
  std::shared_ptr<const FittedData> fitted;
  std::shared_ptr<const SplitRecord> record;
};

class StreamingTest : public testing::Test {
 public:
  // Writes shards of 1,000 rows. The first rows come in pairs with the same
  // inputs.
  void Write(int shards, int kinds_of_input = 1 << 30) {
    for (int shard = 0; shard < shards; ++shard) {
      std::string text = "y,x,site,t\n";
      for (int i = shard * 1000; i < (shard + 1) * 1000; ++i) {
        const int input = (i < 100 ? i / 2 : i) % kinds_of_input;
        absl::StrAppend(&text, i, ",", input, ".5,s", input % 10, ",",
                        input / 7, "\n");
      }
      WriteTestFile(folder / "data" / absl::StrCat(shard, ".csv"), text);
    }
  }

  LoadedRun Load(const std::string& options, SplitPlan plan = {}) {
    const auto record = plan.history.drawn = std::make_shared<SplitRecord>();
    const std::shared_ptr<DataModule> data =
        OrThrow(Registry<DataModule>::Global().Create(
            OrThrow(ParseConfig<DataConfig>(absl::StrCat(
                "table { target: 'y' path: '", (folder / "data").string(),
                "' cache_dir: '", cache.string(), "' ", options, "}"))),
            plan));
    return {data,
            std::make_shared<FittedData>(data->spec(), data->Preprocessing()),
            record};
  }

  const std::filesystem::path folder = NewTestFolder();
  std::filesystem::path cache = folder;
};

TEST_F(StreamingTest, GivesTheTensorsOfATableInMemory) {
  Write(70);
  const SplitPlan whole = {.val_fraction = 0, .test_fraction = 0};
  const LoadedRun streamed = Load(kStreams, whole);
  ASSERT_NE(dynamic_cast<StreamedRows*>(&streamed.train()), nullptr);
  const BatchRequest request = {.indices = at::arange(70'000)};
  const TensorDict batch = streamed.train().Gather(request);
  for (const auto& [name, tensor] : Load("", whole).train().Gather(request))
    EXPECT_TRUE(batch.at(name).equal(tensor)) << name;
}

TEST_F(StreamingTest, SplitsByContentAndKnowsEveryRow) {
  Write(5);
  const LoadedRun run = Load(kStreams);
  EXPECT_NEAR(run.data->splits().test->size(), 1000, 1);
  EXPECT_NEAR(run.data->splits().val->size(), 500, 2);
  const std::set<int> trained = RowsOf(run.train());
  EXPECT_EQ(trained.size() + run.HeldOut().size(), 5000);
  EXPECT_THAT(Both(trained, run.HeldOut()), IsEmpty());
  for (int i = 0; i < 100; i += 2)
    EXPECT_EQ(trained.contains(i), trained.contains(i + 1));

  // The run's own rule holds, however much memory there is.
  const DataFingerprint fingerprint = FingerprintOf(*run.data);
  const LoadedRun resumed = Load("", run.Resume());
  EXPECT_EQ(resumed.HeldOut(), run.HeldOut());
  EXPECT_EQ(FingerprintOf(*resumed.data).digest, fingerprint.digest);
  const std::filesystem::path shard = folder / "data/3.csv";
  std::string text = ReadTestFile(shard);
  WriteTestFile(shard, text.replace(text.find("3777,"), 4, "3778"));
  EXPECT_NE(FingerprintOf(*Load(kStreams, run.Resume()).data).digest,
            fingerprint.digest);
  Write(6);
  EXPECT_EQ(Both(RowsOf(Load(kStreams, run.Resume()).train()), trained).size(),
            trained.size());
}

TEST_F(StreamingTest, ASampleIsNamedByItsFileAndLine) {
  Write(3);
  std::string text = ReadTestFile(folder / "data/0.csv");
  WriteTestFile(folder / "data/0.csv",
                text.replace(text.find("\n5,"), 3, "\n,"));
  for (const char* options : {kStreams, ""}) {
    const LoadedRun run = Load(options);
    Dataset& test = *run.data->splits().test;
    std::int64_t index = 0;
    for (const int row : RowsOf(test)) {
      ASSERT_EQ(dynamic_cast<NamedSamples&>(test).SampleName(index++),
                absl::StrCat(row / 1000, ".csv: line ", row % 1000 + 2));
    }
  }
}

TEST_F(StreamingTest, AFolderThatHoldsItsOwnTestIsNotPooled) {
  Write(2);
  std::filesystem::rename(folder / "data/0.csv", folder / "data/train.csv");
  std::filesystem::rename(folder / "data/1.csv", folder / "data/test-1.csv");
  EXPECT_THAT([&] { Load(""); }, testing::ThrowsMessage<StatusError>(
                                     testing::HasSubstr("data.test_path")));
  const LoadedRun run =
      Load("test_path: '" + (folder / "data/test*").string() + "'");
  EXPECT_EQ(run.data->splits().test->size(), 1000);
}

TEST_F(StreamingTest, AHeldOutFileWithTrainedRowsGetsAWarning) {
  Write(2);
  std::filesystem::copy(folder / "data/1.csv", folder / "val.csv");
  testing::internal::CaptureStderr();
  Load("val_path: '" + (folder / "val.csv").string() + "'");
  EXPECT_THAT(testing::internal::GetCapturedStderr(),
              testing::HasSubstr("1000 of its 1000 rows"));
}

TEST_F(StreamingTest, RepeatsAreSplitIfTheyAreMostRows) {
  Write(5, /*kinds_of_input=*/2);
  EXPECT_EQ(Load(kStreams).data->splits().test->size(), 1000);
}

TEST_F(StreamingTest, SplitsByGroupOrByTime) {
  Write(5);
  std::set<int> sites;
  const std::set<int> held_out =
      Load(kStreams, {.by = {.group = "site"}}).HeldOut();
  for (const int row : held_out) sites.insert((row < 100 ? row / 2 : row) % 10);
  EXPECT_EQ(held_out.size(), 500 * sites.size());
  EXPECT_EQ(sites.size(), 3);

  const LoadedRun timed = Load(kStreams, {.by = {.time = "t"}});
  EXPECT_NEAR(timed.train().size(), 3500, 14);
  EXPECT_EQ(*timed.HeldOut().begin(), timed.train().size());
}

TEST_F(StreamingTest, AWarmStartHoldsOutNoTrainedRow) {
  for (const auto& [first, second] :
       {std::pair(kStreams, kStreams), {kStreams, ""}, {"", kStreams}}) {
    std::filesystem::remove_all(folder / "data");
    Write(4);
    const LoadedRun run = Load(first);
    Write(5);
    const LoadedRun next = Load(second, run.WarmStart());
    EXPECT_THAT(Both(RowsOf(run.train()), next.HeldOut()), IsEmpty());
    EXPECT_GT(next.HeldOut().size(), 1400);
  }
}

TEST_F(StreamingTest, AWarmStartHoldsOutNoTrainedGroup) {
  Write(1);
  const LoadedRun run = Load("", {.by = {.group = "site"}});
  std::set<int> trained_sites;
  for (const int row : RowsOf(run.train()))
    if (row >= 100) trained_sites.insert(row % 10);
  Write(5);
  SplitPlan plan = run.WarmStart();
  plan.by.group = "site";
  for (const int row : Load(kStreams, plan).HeldOut())
    ASSERT_FALSE(row >= 100 && trained_sites.contains(row % 10)) << row;
}

TEST_F(StreamingTest, RanksShareAnEpochThatStartsAnywhere) {
  Write(10);
  const LoadedRun run = Load(kStreams);
  DataConfig config;
  config.set_batch_size(500);
  TrainingBatches whole(run.train(), config, /*seed=*/1);
  std::vector<at::Tensor> epoch;
  for (std::int64_t at = 0; at < whole.samples_per_epoch(); at += 500)
    epoch.push_back(whole.At(3, at).at("target"));
  const at::Tensor order = at::cat(epoch).flatten();
  EXPECT_TRUE(std::get<0>(order.sort())
                  .equal(run.train()
                             .Gather({.indices = at::arange(order.size(0))})
                             .at("target")
                             .flatten()));
  EXPECT_FALSE(whole.At(4, 0).at("target").equal(epoch[0]));
  EXPECT_NEAR(epoch[0].mean().item<float>(), 5000, 500);

  const LoadedRun resumed = Load(kStreams, run.Resume());
  TrainingBatches second_rank(resumed.train(), config, /*seed=*/1);
  second_rank.TakeOnly({.index = 1, .size = 250});
  EXPECT_TRUE(
      second_rank.At(3, 2500).at("target").equal(epoch[5].slice(0, 250)));
}

TEST(StreamedRowsTest, WindowsTakeEachRowOnce) {
  constexpr int kRows = 100'000;
  Table table = {
      .columns = {{.name = "x", .format = {.kind = ColumnKind::kNumber}}},
      .cells = Cells(1, 0, NewTestFolder())};
  const auto splits = std::make_shared<Cells>(1);
  for (int i = 0; i < kRows; ++i) {
    *table.cells.Append() = i;
    // One block has no row of the split.
    *splits->Append() =
        static_cast<float>(i < 20'000 ? Split::kVal : Split::kTrain);
  }
  FittedTable fitted;
  fitted.add_inputs()->set_name("x");
  fitted.mutable_inputs(0)->set_scale(1 << 17);
  StreamedRows rows(std::make_shared<TableEncoder>(std::move(table), fitted),
                    splits, Split::kTrain, {}, /*window_blocks=*/2);
  ASSERT_EQ(rows.size(), 80'000);
  const at::Tensor order = rows.SamplesAt(at::arange(rows.size()), 1, 0);
  EXPECT_TRUE(std::get<0>(order.sort()).equal(at::arange(rows.size())));
  EXPECT_TRUE(rows.Gather({.indices = order})
                  .at("input")
                  .flatten()
                  .mul(1 << 17)
                  .equal(order.add(20'000).to(at::kFloat)));
  EXPECT_FALSE(rows.SamplesAt(at::arange(rows.size()), 1, 1).equal(order));
  EXPECT_TRUE(rows.SamplesAt(at::arange(30'000, 60'000), 1, 0)
                  .equal(order.slice(0, 30'000, 60'000)));
}

TEST_F(StreamingTest, NamesAFolderThatCannotHoldTheCells) {
  Write(1);
  cache = folder / "none";
  EXPECT_THAT(CatchAsStatus([&] { Load(kStreams); }),
              FailsWith(HasSubstr("data.cache_dir")));
}

}  // namespace
}  // namespace sconce::internal
