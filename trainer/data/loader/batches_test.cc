#include "sconce/trainer/data/loader/batches.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "sconce/base/status.h"
#include "sconce/base/testing/helpers.h"
#include "sconce/config/load.h"
#include "sconce/trainer/data/permutation.h"
#include "sconce/trainer/data/tensor_dataset.h"

namespace sconce {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::SizeIs;
using ::testing::UnorderedElementsAreArray;
using Numbers = std::vector<std::int64_t>;

std::shared_ptr<Dataset> Counting(std::int64_t size) {
  return std::make_shared<TensorDataset>(TensorDict{{"n", at::arange(size)}});
}

Numbers AsNumbers(const at::Tensor& tensor) {
  const auto* const first = tensor.const_data_ptr<std::int64_t>();
  return {first, first + tensor.numel()};
}

Numbers All(const std::shared_ptr<Dataset>& dataset) {
  return AsNumbers(GatherRange(*dataset, 0, dataset->size()).at("n"));
}

Numbers Epoch(TrainingBatches& batches, std::int64_t epoch) {
  Numbers seen;
  while (std::ssize(seen) < batches.samples_per_epoch()) {
    const Numbers batch =
        AsNumbers(batches.At(epoch, std::ssize(seen)).at("n"));
    seen.insert(seen.end(), batch.begin(), batch.end());
  }
  return seen;
}

DataConfig Config(const std::string& text) {
  return OrThrow(ParseConfig<DataConfig>(text));
}

TEST(PermutationTest, NeverChanges) {
  EXPECT_THAT(AsNumbers(Permutation(8, 1, 2)),
              ElementsAre(6, 2, 4, 3, 5, 0, 1, 7));
}

TEST(SplitTest, PartsAreDisjointWholeAndSeeded) {
  const auto samples = Counting(100);
  const DataSplits splits = OrThrow(SplitDataset({.seed = 1}, samples));
  Numbers joined;
  for (const auto& part : {splits.train, splits.val, splits.test}) {
    for (const std::int64_t number : All(part)) joined.push_back(number);
  }
  EXPECT_THAT(joined, UnorderedElementsAreArray(All(samples)));
  EXPECT_EQ(splits.val->size(), 10);
  EXPECT_EQ(splits.test->size(), 20);

  const auto test_of = [&](const SplitPlan& plan) {
    return All(OrThrow(SplitDataset(plan, samples)).test);
  };
  EXPECT_EQ(test_of({.seed = 1, .val_fraction = 0.5}), All(splits.test));
  EXPECT_NE(test_of({.seed = 2}), All(splits.test));
}

TEST(SplitTest, RefusesFractionsThatCannotWork) {
  EXPECT_THAT(SplitDataset({.val_fraction = 0.01}, Counting(10)),
              FailsWith(HasSubstr("val_fraction: 0.01 of 10 samples is none")));
  EXPECT_THAT(SplitDataset({.val_fraction = 0.8}, Counting(10)),
              FailsWith(HasSubstr("none of the 10")));
  EXPECT_THAT(SplitDataset({.test_fraction = 0.1}, Counting(10), Counting(3)),
              FailsWith(HasSubstr("test set of its own")));
}

TEST(TrainingBatchesTest, EachEpochHasEverySampleOnceInAnOrderOfItsOwn) {
  const auto samples = Counting(23);
  TrainingBatches batches(*samples, Config("batch_size: 5"), 1);
  EXPECT_EQ(batches.batches_per_epoch(), 5);
  EXPECT_EQ(batches.SizeAt(20), 3);
  const Numbers second = Epoch(batches, 1);
  EXPECT_THAT(second, UnorderedElementsAreArray(All(samples)));
  EXPECT_NE(Epoch(batches, 0), second);
  EXPECT_EQ(Epoch(batches, 1), second);
}

TEST(TrainingBatchesTest, CanKeepTheOrderAndDropTheShortBatch) {
  const auto samples = Counting(5);
  TrainingBatches batches(
      *samples, Config("batch_size: 2 shuffle: false drop_last: true"), 1);
  EXPECT_THAT(Epoch(batches, 3), ElementsAre(0, 1, 2, 3));
  EXPECT_THAT(CatchAsStatus([&] {
                TrainingBatches(*samples, Config("drop_last: true"), 1);
              }),
              FailsWith(HasSubstr("drop_last leaves nothing")));
}

TEST(TrainingBatchesTest, GathersABatchInOneCallAndPlacesIt) {
  std::vector<BatchRequest> requests;
  TensorDataset samples({{"x", at::zeros({9})}},
                        [&](const BatchRequest& request, TensorDict&) {
                          requests.push_back(request);
                        });
  samples.Init(at::kMeta, at::kDouble);
  const TensorDict batch =
      TrainingBatches(samples, Config("batch_size: 4"), 7).At(2, 4);
  ASSERT_THAT(requests, SizeIs(1));
  EXPECT_TRUE(requests[0].training);
  EXPECT_EQ(requests[0].seed, 7);
  EXPECT_EQ(requests[0].epoch, 2);
  EXPECT_TRUE(batch.at("x").is_meta());
  EXPECT_EQ(batch.at("x").scalar_type(), at::kDouble);
}

TEST(TensorDatasetTest, GathersAsIndexSelectDoes) {
  const at::Tensor grid = at::arange(60, at::kLong).view({5, 4, 3});
  const TensorDict rows = {{"plain", grid.to(at::kFloat)},
                           {"bytes", grid.to(at::kByte)},
                           {"strided", grid.select(2, 1)},
                           {"offset", grid.flatten().slice(0, 7, 12)}};
  TensorDataset data(rows);
  const at::Tensor indices = at::tensor({4, 0, 4, 2}, at::kLong);
  for (const auto& [name, batch] : data.Gather({.indices = indices}))
    EXPECT_TRUE(batch.equal(rows.at(name).index_select(0, indices))) << name;
  EXPECT_THROW(data.Gather({.indices = indices + 1}), c10::Error);
  EXPECT_THROW(data.Gather({.indices = indices - 1}), c10::Error);
}

TEST(TensorDatasetTest, RefusesUnequalRows) {
  EXPECT_THAT(CatchAsStatus([] {
                TensorDataset({{"a", at::zeros({2})}, {"b", at::zeros({3})}});
              }),
              FailsWith(HasSubstr("b has 3 rows, but a has 2")));
}

}  // namespace
}  // namespace sconce
