#include "sconce/checkpoint/any_weights.h"

#include <filesystem>

#include "sconce/checkpoint/testing/checkpoints.h"

namespace sconce {
namespace {

namespace fs = std::filesystem;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::Pair;

class AnyWeightsTest : public ::testing::Test {
 protected:
  void SetUp() override {
    ASSERT_OK(
        WriteCheckpoint(LocalFileSystem(), folder_, MarkedCheckpoint(9, 1)));
  }

  const fs::path folder_ = NewTestFolder() / "one";
  const fs::path model_ = folder_ / "model.safetensors";
};

TEST_F(AnyWeightsTest, GivesACheckpointsModelWithItsEpochAndStep) {
  for (const fs::path& path : {folder_, model_}) {
    const auto weights =
        ReadAnyWeights(path, {.prefix = "encoder.", .dtype = at::kDouble});
    ASSERT_OK(weights);
    EXPECT_THAT(weights->tensors.names(), ElementsAre("weight"));
    EXPECT_TRUE(
        weights->tensors.at("weight").equal(at::ones({2, 3}, at::kDouble)));
    EXPECT_THAT(weights->metadata,
                ElementsAre(Pair("epoch", "2"), Pair("step", "9")));
  }
}

TEST_F(AnyWeightsTest, AWrongPrefixListsTheRightOnes) {
  const auto weights = ReadAnyWeights(folder_, {.prefix = "decoder."});
  EXPECT_TRUE(absl::IsNotFound(weights.status()));
  EXPECT_THAT(weights, FailsWith(HasSubstr("encoder")));
}

TEST_F(AnyWeightsTest, VerifiesByEitherPath) {
  for (const fs::path& damaged : {model_, folder_ / "manifest.json"}) {
    ChangeLastByte(damaged);
    for (const fs::path& path : {folder_, model_}) {
      EXPECT_THAT(ReadAnyWeights(path), FailsWith(HasSubstr(damaged.string())));
    }
    ChangeLastByte(damaged);
  }
}

TEST_F(AnyWeightsTest, ReadsOtherFilesAsTheyAre) {
  const fs::path other = NewTestFolder();
  WriteTestFile(other / "manifest.json", R"({"made_by": "another program"})");
  fs::copy(model_, other);
  fs::copy(model_, folder_ / "copy.safetensors");
  for (const fs::path& path :
       {other, other / "model.safetensors", folder_ / "copy.safetensors"}) {
    const auto weights = ReadAnyWeights(path);
    ASSERT_OK(weights);
    EXPECT_EQ(weights->tensors.size(), 2);
    EXPECT_FALSE(weights->metadata.contains("step"));
  }
  EXPECT_TRUE(absl::IsNotFound(ReadAnyWeights(other / "absent").status()));
}

}  // namespace
}  // namespace sconce
