#include "sconce/tools/checkpoint_cli/run.h"

#include <torch/nn.h>
#include <torch/serialize.h>

#include <cmath>
#include <cstdint>
#include <filesystem>
#include <sstream>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "sconce/base/testing/helpers.h"
#include "sconce/checkpoint/checkpoint.h"
#include "sconce/checkpoint/formats/weights.h"

namespace sconce {
namespace {

namespace fs = std::filesystem;
using ::testing::ElementsAre;
using ::testing::EndsWith;
using ::testing::HasSubstr;
using ::testing::Pair;
using ::testing::StartsWith;

class CheckpointToolTest : public ::testing::Test {
 protected:
  // Runs a command as if typed in `folder_`, which is left out of the output.
  int Run(std::string_view line) {
    const std::vector<std::string> arguments =
        absl::StrSplit(line, ' ', absl::SkipEmpty());
    std::ostringstream out;
    std::ostringstream err;
    const int status = RunCheckpointTool(arguments, folder_, out, err);
    out_ = absl::StrReplaceAll(out.str(), {{(folder_ / "").string(), ""}});
    err_ = absl::StrReplaceAll(err.str(), {{(folder_ / "").string(), ""}});
    return status;
  }

  void ExpectBadInput(std::string_view line, std::string_view cause) {
    EXPECT_EQ(Run(line), 2) << line;
    EXPECT_THAT(err_, StartsWith("checkpoint: ")) << line;
    EXPECT_THAT(err_, HasSubstr(cause)) << line;
  }

  void Write(std::string_view name, const TensorFile& content) const {
    ASSERT_OK(WriteWeights(content, folder_ / name));
  }

  TensorFile Read(std::string_view name) const {
    const auto content = ReadWeights(folder_ / name, {.verbatim = true});
    EXPECT_OK(content);
    return content.value_or(TensorFile());
  }

  // Saves run/checkpoints/step_00000000N, whose weights equal the step.
  void Save(int step) const {
    const at::Tensor w = at::full({2}, step, at::kFloat);
    ASSERT_OK(WriteCheckpoint(
        LocalFileSystem(),
        folder_ / absl::StrCat("run/checkpoints/step_00000000", step),
        {.step = step,
         .epoch = 1,
         .score = 0.5,
         .parts = {{"model", {{{"net.w", w}}}},
                   {"optimizer", {{{"m", -w}}, {{"kind", "sgd"}}}}}}));
  }

  void ChangeLastByte(std::string_view name) const {
    std::string bytes = ReadTestFile(folder_ / name);
    bytes.back() ^= 1;
    WriteTestFile(folder_ / name, bytes);
  }

  const fs::path folder_ = NewTestFolder();
  const at::Tensor one_ = at::ones({2});
  std::string out_;
  std::string err_;
};

TEST_F(CheckpointToolTest, TakesAModuleThatCppSaved) {
  const torch::nn::Linear layer(2, 3);
  torch::save(torch::nn::Sequential(torch::nn::ReLU(), layer),
              (folder_ / "net.pt").string());
  Write("layer.pt", {{{"weight", layer->weight}, {"bias", layer->bias}}});
  EXPECT_EQ(Run("inspect net.pt"), 0) << err_;
  EXPECT_THAT(out_, HasSubstr("1.weight"));
  EXPECT_EQ(Run("diff net.pt:1 layer.pt"), 0) << out_ << err_;
  EXPECT_EQ(Run("convert net.pt net.safetensors"), 0) << err_;
  EXPECT_TRUE(Read("net.safetensors").tensors.at("1.bias").equal(layer->bias));
}

TEST_F(CheckpointToolTest, ExplainsItsUsage) {
  for (const char* line : {"--help", "help", "diff -h"}) {
    EXPECT_EQ(Run(line), 0);
    EXPECT_THAT(out_, StartsWith("usage: checkpoint inspect"));
  }
  ExpectBadInput("", "say inspect, verify, diff or convert");
  ExpectBadInput("show a", "\"show\" is not");
  ExpectBadInput("inspect", "needs a path");
  ExpectBadInput("diff a", "needs 2 paths, not 1");
  ExpectBadInput("inspect a --dtype=half", "inspect has no option --dtype");
  ExpectBadInput("inspect a --all=1", "takes no value");
  ExpectBadInput("inspect a --prefix", "needs a value");
  ExpectBadInput("diff a b --atol=-1", "a number from 0 up");
  ExpectBadInput("convert a b.pt --dtype=int8", "needs a floating type");
}

TEST_F(CheckpointToolTest, EveryVerbNamesABadFile) {
  Write("good.pt", {{{"w", one_}}});
  WriteTestFile(folder_ / "lfs", "version https://git-lfs.github.com/spec/v1");
  for (const auto& [name, cause] :
       {std::pair("lfs", "lfs: is a Git LFS pointer"),
        {"absent", "absent: "}}) {
    ExpectBadInput(absl::StrCat("diff good.pt ", name), cause);
    ExpectBadInput(absl::StrCat("convert ", name, " out.pt"), cause);
    for (const char* verb : {"inspect ", "verify "}) {
      ExpectBadInput(absl::StrCat(verb, name, " good.pt"), cause);
      EXPECT_THAT(out_, StartsWith("good.pt"));
    }
  }
  EXPECT_FALSE(fs::exists(folder_ / "out.pt"));
}

TEST_F(CheckpointToolTest, InspectsAFile) {
  const at::Tensor bad = at::tensor({NAN, INFINITY, -INFINITY, 1.0F});
  Write("a.pt",
        {{{"w", bad}, {"tied", bad}, {"n\x1b", at::zeros({16, 16}, at::kLong)}},
         {{"step", "7"}}});
  EXPECT_EQ(Run("inspect a.pt"), 0);
  EXPECT_EQ(out_, R"(a.pt
  w      float32  [4]       16 bytes  1 NaN, 2 infinite
  tied   float32  [4]       16 bytes  tied to w
  n\x1b  int64    [16, 16]   2.0 KiB
3 tensors, 260 values, 2.0 KiB
non-finite values: 1 NaN, 2 infinite
step: 7
)");
}

TEST_F(CheckpointToolTest, InspectsARunsNewestCheckpointUntilItHasWeights) {
  Save(1);
  Save(2);
  EXPECT_EQ(Run("inspect run"), 0);
  EXPECT_THAT(out_, StartsWith("run/checkpoints/step_000000002\n  net.w "));
  EXPECT_THAT(out_, HasSubstr("epoch: 1\nstep: 2\nscore: 0.5\npart model: "));
  EXPECT_EQ(Run("inspect run/checkpoints/step_000000001 --all"), 0);
  EXPECT_THAT(out_, HasSubstr("\n  optimizer.m "));
  EXPECT_THAT(out_, HasSubstr("optimizer.kind: sgd\nstep: 1\n"));
  Write("run/model.safetensors", {{{"final", one_}}});
  EXPECT_EQ(Run("inspect run"), 0);
  EXPECT_THAT(out_, StartsWith("run\n  final "));
}

TEST_F(CheckpointToolTest, VerifiesAllOfARunAndGoesOnAfterDamage) {
  Save(1);
  Save(2);
  Write("run/model.safetensors", {{{"w", one_}}});
  EXPECT_EQ(Run("verify run"), 0);
  EXPECT_EQ(out_,
            "run/checkpoints/step_000000001: ok, step 1, 3 checksums\n"
            "run/checkpoints/step_000000002: ok, step 2, 3 checksums\n"
            "run/model.safetensors: ok, 1 tensor\n");

  const std::string first = "run/checkpoints/step_000000001";
  const std::string part = first + "/optimizer.safetensors";
  ChangeLastByte(part);
  ExpectBadInput("verify " + part, part);
  ExpectBadInput("verify " + first, part);
  ExpectBadInput("verify run", part);
  EXPECT_THAT(out_, StartsWith("run/checkpoints/step_000000002: ok"));
  fs::remove(folder_ / first / "manifest.json");
  ExpectBadInput("verify " + first, "manifest.json");
}

TEST_F(CheckpointToolTest, DiffListsEachKindOfDifference) {
  const at::Tensor nan = at::full({2}, NAN);
  const at::Tensor large = at::full({1}, std::int64_t{1} << 60, at::kLong);
  Write("a.pt", {{{"same", nan},
                  {"value", at::tensor({1.0F, 1.5F})},
                  {"large", large},
                  {"type", one_},
                  {"shape", one_},
                  {"left", one_}}});
  Write("b.safetensors", {{{"right", one_},
                           {"same", -nan},
                           {"value", one_},
                           {"large", large + 1},
                           {"type", one_.to(at::kHalf)},
                           {"shape", one_.view({1, 2})}}});
  EXPECT_EQ(Run("diff a.pt b.safetensors"), 1);
  EXPECT_EQ(out_, R"(value: 1 of 2 values differs, by up to 0.5
large: 1 of 1 value differs, by up to 1
type: the types are float32 and float16
shape: the shapes are [2] and [1, 2]
left: only in a.pt
right: only in b.safetensors
different: 6 of 7 tensors
)");
}

TEST_F(CheckpointToolTest, DiffTakesTolerancesAndComparesMetadataOnRequest) {
  Write("a.pt", {{{"w", one_ * 11}}, {{"step", "1"}}});
  Write("b.pt", {{{"w", one_.to(at::kHalf) * 10}}, {{"step", "2"}}});
  EXPECT_EQ(Run("diff a.pt b.pt --atol=0.9"), 1);
  EXPECT_EQ(Run("diff a.pt b.pt --rtol=0.09"), 1);
  EXPECT_EQ(Run("diff a.pt b.pt --atol 0.5 --rtol=0.06"), 0);
  EXPECT_EQ(out_, "equal: 1 tensor\n");
  EXPECT_EQ(Run("diff a.pt b.pt --atol=1 --all"), 1);
  EXPECT_THAT(out_, StartsWith(R"(metadata step: "1" and "2")"));
}

TEST_F(CheckpointToolTest, ConvertsTheFormatTypeAndPrefix) {
  Write("a.safetensors",
        {{{"net.w", one_}, {"net.n", one_.to(at::kLong)}, {"network.w", one_}},
         {{"step", "7"}}});
  EXPECT_EQ(Run("convert a.safetensors new/b.pt --prefix=net --dtype=bf16 "
                "--add_prefix=body"),
            0);
  EXPECT_EQ(out_, "new/b.pt: wrote 2 tensors\n");
  const TensorFile b = Read("new/b.pt");
  ASSERT_THAT(b.tensors.names(), ElementsAre("body.w", "body.n"));
  EXPECT_EQ(b.tensors.at("body.w").scalar_type(), at::kBFloat16);
  EXPECT_EQ(b.tensors.at("body.n").scalar_type(), at::kLong);
  EXPECT_THAT(b.metadata, ElementsAre(Pair("step", "7")));
  EXPECT_EQ(Run("diff a.safetensors:net new/b.pt:body --atol=1e-9"), 0);
  ExpectBadInput("convert a.safetensors:ne c.pt", R"(has "net", "network")");
}

TEST_F(CheckpointToolTest, ConvertsACheckpoint) {
  Save(3);
  EXPECT_EQ(Run("convert run:net a.pt"), 0);
  const TensorFile a = Read("a.pt");
  EXPECT_TRUE(a.tensors.at("w").equal(one_ * 3));
  EXPECT_THAT(a.metadata, ElementsAre(Pair("epoch", "1"), Pair("step", "3")));
  EXPECT_EQ(Run("convert run b.pt --all"), 0);
  EXPECT_THAT(Read("b.pt").tensors.names(),
              ElementsAre("model.net.w", "optimizer.m"));
  ChangeLastByte("run/checkpoints/step_000000003/model.safetensors");
  ExpectBadInput("convert run c.pt", "step_000000003/model.safetensors");
}

TEST_F(CheckpointToolTest, ACastKeepsTiesAndWarnsOfOverflow) {
  const at::Tensor w = at::tensor({1e6F, INFINITY, 1.0F});
  Write("a.pt", {{{"a", w}, {"b", w}}});
  EXPECT_EQ(Run("convert a.pt b.pt --dtype=float16"), 0);
  EXPECT_THAT(err_,
              EndsWith("\"a\" has 1 value beyond the range of float16\n"));
  const TensorDict b = Read("b.pt").tensors;
  EXPECT_TRUE(b.at("a").is_alias_of(b.at("b")));
  // This type saturates, so the result shows no trace of it.
  EXPECT_EQ(Run("convert a.pt c.pt --dtype=float8_e4m3fn"), 0);
  EXPECT_THAT(err_, HasSubstr("1 value beyond the range of float8_e4m3fn"));
  EXPECT_EQ(Run("convert a.pt d.pt --dtype=bfloat16"), 0);
  EXPECT_EQ(err_, "");
}

TEST_F(CheckpointToolTest, ConvertReplacesOnlyWhenForcedAndNeverItsInput) {
  Write("m/a.pt", {{{"w", one_}}});
  WriteTestFile(folder_ / "m/index.json", R"({"weight_map": {"w": "a.pt"}})");
  WriteTestFile(folder_ / "b.pt", "old");
  ExpectBadInput("convert m/a.pt b.pt", "add --force");
  EXPECT_EQ(ReadTestFile(folder_ / "b.pt"), "old");
  EXPECT_EQ(Run("convert m/a.pt b.pt --force"), 0);
  EXPECT_TRUE(Read("b.pt").tensors.at("w").equal(one_));

  fs::create_symlink("m/a.pt", folder_ / "link.pt");
  for (const char* input : {"m/a.pt", "link.pt", "m/index.json"}) {
    ExpectBadInput(absl::StrCat("convert ", input, " m/a.pt --force"),
                   "could destroy the input");
  }
  ExpectBadInput("convert m/a.pt c.onnx", "must end in");
}

TEST_F(CheckpointToolTest, AFailedWriteExitsWithOne) {
  Write("a.pt", {{{"w", one_}}});
  fs::create_directories(folder_ / ".b.pt.sconce-partial" / "in the way");
  EXPECT_EQ(Run("convert a.pt b.pt"), 1);
  EXPECT_THAT(err_, HasSubstr("b.pt"));

  std::ostream closed(nullptr);
  std::ostringstream err;
  const std::vector<std::string> arguments = {"inspect", "a.pt"};
  EXPECT_EQ(RunCheckpointTool(arguments, folder_, closed, err), 1);
  EXPECT_THAT(err.str(), HasSubstr("cannot write the output"));
}

TEST_F(CheckpointToolTest, ConvertWritesIntoNoCheckpointAndOverNoRunsFile) {
  Save(1);
  Write("a.pt", {{{"w", one_}}});
  const std::string step = "run/checkpoints/step_000000001";
  for (const char* name : {"/model.safetensors", "/new.pt"}) {
    ExpectBadInput(absl::StrCat("convert a.pt ", step, name, " --force"),
                   "a checkpoint's folder");
  }
  EXPECT_EQ(Run("verify " + step), 0);
  WriteTestFile(folder_ / "run/format_version", "1");
  ExpectBadInput("convert a.pt run/model.safetensors --force",
                 "belongs to the run");
  EXPECT_EQ(Run("convert a.pt run/exported.pt"), 0);
}

}  // namespace
}  // namespace sconce
