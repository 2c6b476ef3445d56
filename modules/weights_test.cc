#include "sconce/modules/weights.h"

#include <torch/torch.h>

#include <filesystem>

#include "absl/strings/str_cat.h"
#include "sconce/checkpoint/checkpoint.h"
#include "sconce/checkpoint/formats/weights.h"
#include "sconce/modules/find.h"
#include "sconce/modules/testing/modules.h"
#include "sconce/modules/tree/skip_weights.h"

namespace sconce::test {
namespace {

using ::testing::AllOf;
using ::testing::ElementsAre;
using ::testing::HasSubstr;

namespace fs = std::filesystem;

// Grows to 2 cells at step 10, and to 4 at step 20.
constexpr std::string_view kGrid =
    "[sconce.test.grid] { size { curve { at: [0, 10, 20] value: [1, 2, 4] "
    "shape: STAIRS } } }";

std::string ChainOf(std::string_view layer) {
  return absl::StrCat("[sconce.test.chain] { layers { ", layer, " } }");
}

std::string From(const std::string& weights, std::string_view layer) {
  return absl::StrCat("weights: '", weights, "' ", layer);
}

class WeightsTest : public ::testing::Test {
 protected:
  WeightsTest() { torch::manual_seed(1); }

  // The weights after `steps` steps, the last of them in epoch 3.
  TensorFile Trained(int steps) {
    UpdateTree(source_, 3, steps - 1);
    GridAt(*source_, "0.0").cells.detach().uniform_(2, 3);
    return WeightsOf(*source_, 3, steps);
  }

  std::string Write(const TensorFile& file,
                    const std::string& name = "model.safetensors") {
    OrThrow(WriteWeights(file, folder_ / name));
    return folder_ / name;
  }

  std::string WriteAsCheckpoint(const TensorFile& file) {
    OrThrow(WriteCheckpoint(
        LocalFileSystem(), folder_ / "step_15",
        {.step = 15, .epoch = 3, .parts = {{kModelPart, file}}}));
    return folder_ / "step_15";
  }

  const fs::path folder_ = NewTestFolder();
  const std::string model_ = ChainOf(ChainOf(kGrid));
  const std::shared_ptr<Layer> source_ = Build(model_);
};

TEST_F(WeightsTest, EveryFormatLoadsWholeOrInPartWithItsStep) {
  const TensorFile file = Trained(15);
  for (const std::string& path : {Write(file), Write(file, "model.pt"),
                                  folder_.string(), WriteAsCheckpoint(file)}) {
    SCOPED_TRACE(path);
    for (const char* no_name : {"", ":"}) {
      EXPECT_TRUE(SameState(*Build(From(path + no_name, model_)), *source_));
    }
    const auto part = Build(From(path + ":0.0", kGrid));
    EXPECT_TRUE(SameState(*part, ModuleAt(*source_, "0.0")));
    EXPECT_EQ(GridAt(*part, "").last_update, "3/15 load");
  }
}

TEST_F(WeightsTest, LoadsFromShards) {
  Write({.tensors = {{"a.cells", at::full({1}, 7.0F)}}}, "one.safetensors");
  Write({.tensors = {{"b.cells", at::full({1}, 8.0F)}}}, "two.safetensors");
  WriteTestFile(
      folder_ / "model.safetensors.index.json",
      R"({"weight_map": {"a.cells": "one.safetensors", "b.cells": "two.safetensors"}})");
  EXPECT_EQ(GridAt(*Build(From(folder_.string() + ":b", kGrid)), "")
                .cells.item<float>(),
            8);
}

TEST_F(WeightsTest, AComponentAtAnyDepthLoadsItsOwn) {
  const std::string path = Write(Trained(25));
  const auto root =
      Build(ChainOf(ChainOf(ChainOf(From(path + ":0.0", kGrid)))));
  EXPECT_THAT(GridAt(*root, "0.0.0").cells.sizes(), ElementsAre(4));
  EXPECT_TRUE(SameState(ModuleAt(*root, "0"), *source_));
}

TEST_F(WeightsTest, TheLastReplayReachesChildrenAndSeesTheLoadedValues) {
  const auto root = Build(From(Write(Trained(15)), model_));
  const Grid& grid = GridAt(*root, "0.0");
  EXPECT_EQ(grid.last_update, "3/15 load");
  EXPECT_EQ(grid.sum_at_update,
            GridAt(*source_, "0.0").cells.sum().item<double>());
}

TEST_F(WeightsTest, AShapeThatChangesAtTheFilesStepChangesAfterLoading) {
  const auto root = Build(From(Write(Trained(20)), model_));
  EXPECT_THAT(GridAt(*source_, "0.0").cells.sizes(), ElementsAre(2));
  UpdateTree(source_, 3, 20);
  EXPECT_TRUE(SameState(*root, *source_));
}

TEST_F(WeightsTest, WeightsSavedAfterTheNextUpdateStepLoadToo) {
  Trained(21);
  EXPECT_TRUE(SameState(*Build(From(Write(WeightsOf(*source_, 3, 20)), model_)),
                        *source_));
}

TEST_F(WeightsTest, AFileWithoutAUsableStepCountsAsZero) {
  TensorFile file = {.tensors = Trained(5).tensors};
  EXPECT_EQ(GridAt(*Build(From(Write(file), model_)), "0.0").last_update,
            "0/0 load");
  file.metadata = {{"epoch", "-4"}, {"step", "final"}};
  EXPECT_EQ(GridAt(*Build(From(Write(file), model_)), "0.0").last_update,
            "0/0 load");
}

TEST_F(WeightsTest, APathMayHoldColons) {
  const TensorFile file = Trained(5);
  Write(file, "run:2/model.safetensors");
  for (const std::string& path :
       {Write(file, "12:30/a.safetensors"), Write(file, "b:c.safetensors"),
        (folder_ / "run:2").string()}) {
    SCOPED_TRACE(path);
    EXPECT_TRUE(SameState(*Build(From(path, model_)), *source_));
    EXPECT_TRUE(SameState(*Build(From(path + ":0.0", kGrid)),
                          ModuleAt(*source_, "0.0")));
  }
}

TEST_F(WeightsTest, AWrongNameListsTheRightOnes) {
  const TensorFile file = {.tensors = {{"encoder.cells", at::ones({1})},
                                       {"decoder.cells", at::ones({1})}}};
  for (const std::string& path :
       {Write(file), Write(file, "model.pt"), WriteAsCheckpoint(file)}) {
    EXPECT_THAT(TryBuild(From(path + ":enc0der", kGrid)),
                FailsWith(AllOf(HasSubstr(path), HasSubstr("enc0der"),
                                HasSubstr("encoder"), HasSubstr("decoder"))));
  }
}

TEST_F(WeightsTest, AMissingOrTruncatedFileIsNamed) {
  WriteTestFile(folder_ / "cut.safetensors",
                ReadTestFile(Write(Trained(5))).substr(0, 30));
  for (const char* name : {"absent.pt", "absent:1.pt", "cut.safetensors"}) {
    const std::string path = folder_ / name;
    EXPECT_THAT(TryBuild(From(path, kGrid)), FailsWith(HasSubstr(path)));
  }
}

TEST_F(WeightsTest, TensorsThatDoNotFitAreRefusedAndNoneIsCopied) {
  const std::string path = Write(
      {.tensors = {{"weight", at::zeros({2, 2})}, {"bias", at::zeros({3})}}});
  torch::nn::Linear linear(2, 2);
  EXPECT_THAT(LoadWeights(*linear, path),
              FailsWith(AllOf(HasSubstr(path), HasSubstr("bias"))));
  EXPECT_TRUE(linear->weight.all().item<bool>());
}

TEST_F(WeightsTest, ALenientLoadReportsWhatItLeftOut) {
  const std::string path = Write(
      {.tensors = {{"weight", at::zeros({2, 2})}, {"extra", at::zeros({3})}}});
  torch::nn::Linear linear(2, 2);
  EXPECT_THAT(LoadWeights(*linear, path), FailsWith(HasSubstr("missing")));
  const LoadReport report =
      OrThrow(LoadWeights(*linear, path, Strictness::kLenient));
  EXPECT_THAT(report.missed, ElementsAre("bias"));
  EXPECT_THAT(report.skipped, ElementsAre("extra"));
  EXPECT_FALSE(linear->weight.any().item<bool>());
}

TEST_F(WeightsTest, ResumingReplaysTheFirstFilesStepWithoutThatFile) {
  const std::string path = Write(Trained(25));
  const std::string second = ChainOf(From(path + ":0", ChainOf(kGrid)));
  const auto run = Build(second);
  UpdateTree(run, 0, 2);
  const TensorFile saved = WeightsOf(*run, 0, 3);
  fs::remove(path);

  const internal::SkipWeights skip;
  const auto resumed = Build(second);
  ASSERT_OK(internal::RestoreWeights(*resumed, saved));
  EXPECT_TRUE(SameState(*resumed, *source_));
  EXPECT_EQ(GridAt(*resumed, "0.0").last_update, "0/2 load");
  EXPECT_EQ(WeightsOf(*resumed, 0, 3).metadata, saved.metadata);
}

TEST_F(WeightsTest, AThirdRunInheritsTheShapeFromTheFirst) {
  const auto second = Build(From(Write(Trained(25)), model_));
  const std::string path =
      Write(WeightsOf(*second, 0, 3), "second.safetensors");
  EXPECT_TRUE(
      SameState(*Build(From(path + ":0.0", kGrid)), ModuleAt(*source_, "0.0")));
}

TEST_F(WeightsTest, AFailedLoadUndoesWhatItReplayed) {
  TensorFile file = Trained(25);
  file.tensors.Set("extra", at::zeros({1}));
  const auto root = Build(model_);
  EXPECT_THAT(LoadWeights(*root, Write(file)), FailsWith(HasSubstr("extra")));
  EXPECT_TRUE(SameState(*root, *Build(model_)));
  EXPECT_EQ(GridAt(*root, "0.0").last_update, "0/0 load");
}

}  // namespace
}  // namespace sconce::test
