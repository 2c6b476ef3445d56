#include "sconce/checkpoint/checkpoint.h"

#include <ATen/ATen.h>

#include <cerrno>
#include <filesystem>
#include <string>

#include "sconce/base/testing/faulty_file_system.h"
#include "sconce/checkpoint/store/crc32c.h"
#include "sconce/checkpoint/store/manifest.h"
#include "sconce/checkpoint/testing/checkpoints.h"

namespace sconce {
namespace {

namespace fs = std::filesystem;
using ::testing::AllOf;
using ::testing::AnyOf;
using ::testing::ElementsAre;
using ::testing::HasSubstr;

class CheckpointTest : public ::testing::Test {
 protected:
  void SetUp() override {
    ASSERT_OK(WriteCheckpoint(files_, folder_, MarkedCheckpoint(9, 1, 0.5)));
  }

  void ExpectDamage(const ::testing::Matcher<std::string>& message) {
    for (const absl::Status& status : {ReadCheckpoint(files_, folder_).status(),
                                       VerifyCheckpoint(files_, folder_)}) {
      EXPECT_TRUE(absl::IsDataLoss(status)) << status;
      EXPECT_THAT(status, FailsWith(message));
    }
  }

  FileSystem& files_ = LocalFileSystem();
  const fs::path root_ = NewTestFolder();
  const fs::path folder_ = root_ / "deep" / "one";
  const fs::path model_ = folder_ / "model.safetensors";
};

TEST_F(CheckpointTest, RoundTrips) {
  EXPECT_THAT(NamesIn(folder_),
              ElementsAre("manifest.json", "model.safetensors",
                          "optimizer.safetensors"));
  const auto read = ReadCheckpoint(files_, folder_ / "");
  ASSERT_OK(read);
  EXPECT_EQ(read->step, 9);
  EXPECT_EQ(read->epoch, 2);
  EXPECT_EQ(read->score, 0.5);
  EXPECT_EQ(MarkOf(*read), 1);
  EXPECT_OK(VerifyCheckpoint(files_, folder_));
}

TEST_F(CheckpointTest, ChecksumsAFileOfManyChunksAndTheGapsInIt) {
  Checkpoint large;
  large.parts["model"] = {{{"a.x", at::rand({1'500'001})},
                           {"b.x", at::rand({700'003})},
                           {"c.x", at::rand({3})},
                           {"c.empty", at::rand({0})}},
                          {{"note", "kept"}}};
  ASSERT_OK(WriteCheckpoint(files_, folder_, large));
  const std::string bytes = ReadTestFile(model_);
  EXPECT_THAT(
      ReadCheckpointInfo(files_, folder_).value().parts,
      ElementsAre(CheckpointInfo::Part{"model", bytes.size(), Crc32c(bytes)}));
  EXPECT_OK(ReadCheckpoint(files_, folder_));

  const CheckpointReadOptions only_b = {.tensors = {.prefix = "b."}};
  const TensorFile b =
      ReadCheckpoint(files_, folder_, only_b).value().parts.at("model");
  EXPECT_THAT(b.tensors.names(), ElementsAre("x"));
  EXPECT_TRUE(b.tensors.at("x").equal(large.parts["model"].tensors.at("b.x")));
  EXPECT_EQ(b.metadata, large.parts["model"].metadata);
  ChangeByte(model_, 5'000'000);
  EXPECT_TRUE(
      absl::IsDataLoss(ReadCheckpoint(files_, folder_, only_b).status()));
}

TEST_F(CheckpointTest, ReadsManyPartsAtOnceAndNamesTheFirstDamagedOne) {
  Checkpoint many;
  for (char name = 'a'; name <= 'z'; ++name) {
    many.parts[{name}].tensors = {{"x", at::rand({1000 * name})}};
  }
  ASSERT_OK(WriteCheckpoint(files_, folder_, many));
  const Checkpoint read = ReadCheckpoint(files_, folder_).value();
  for (const auto& [name, content] : many.parts) {
    EXPECT_TRUE(
        read.parts.at(name).tensors.at("x").equal(content.tensors.at("x")));
  }
  ChangeLastByte(folder_ / "c.safetensors");
  ChangeLastByte(folder_ / "y.safetensors");
  EXPECT_THAT(ReadCheckpoint(files_, folder_),
              FailsWith(HasSubstr("c.safetensors: altered")));
}

TEST_F(CheckpointTest, ReadsOnePartAsAnotherTypeAndDevice) {
  fs::remove(folder_ / "optimizer.safetensors");
  const auto read = ReadCheckpoint(
      files_, folder_,
      {.parts = {"model"},
       .tensors = {.device = at::kMeta, .dtype = at::kBFloat16}});
  ASSERT_OK(read);
  EXPECT_EQ(read->parts.size(), 1);
  const at::Tensor head = read->parts.at("model").tensors.at("head.weight");
  EXPECT_EQ(head.scalar_type(), at::kBFloat16);
  EXPECT_TRUE(head.is_meta());
}

TEST_F(CheckpointTest, AWrongRequestIsNotDamage) {
  const auto no_part = ReadCheckpoint(files_, folder_, {.parts = {"modle"}});
  EXPECT_TRUE(absl::IsNotFound(no_part.status()));
  EXPECT_THAT(no_part, FailsWith(HasSubstr("parts are model, optimizer")));
  EXPECT_TRUE(absl::IsNotFound(ReadCheckpoint(files_, root_ / "x").status()));
  EXPECT_TRUE(absl::IsInvalidArgument(ReadCheckpoint(files_, model_).status()));
  EXPECT_TRUE(absl::IsInvalidArgument(
      ReadCheckpoint(files_, folder_, {.tensors = {.dtype = at::kInt}})
          .status()));
}

TEST_F(CheckpointTest, NamesTheFileOfEveryChangedByte) {
  for (const std::string& name : NamesIn(folder_)) {
    const fs::path path = folder_ / name;
    for (std::size_t i = 0; i < fs::file_size(path); ++i) {
      ChangeByte(path, i);
      ExpectDamage(AllOf(HasSubstr(path.string()), HasSubstr("checksum")));
      ChangeByte(path, i);
    }
  }
  EXPECT_EQ(MarkOf(folder_), 1);
}

TEST_F(CheckpointTest, NamesEachFileThatIsCutLongerMissingOrSomethingElse) {
  for (const std::string& name : NamesIn(folder_)) {
    const fs::path path = folder_ / name;
    const auto named = [&](const char* cause) {
      return AllOf(HasSubstr(path.string()), HasSubstr(cause));
    };
    const std::string bytes = ReadTestFile(path);
    WriteTestFile(path, bytes.substr(0, bytes.size() / 2));
    ExpectDamage(named("truncated"));
    WriteTestFile(path, bytes + "x");
    ExpectDamage(named("altered"));
    WriteTestFile(path, "version https://git-lfs.github.com/spec/v1\n");
    ExpectDamage(named("Git LFS pointer"));
    fs::remove(path);
    ExpectDamage(named("missing"));
    fs::create_directory(path);
    ExpectDamage(named("not a regular file"));
    fs::remove(path);
    WriteTestFile(path, bytes);
  }
}

TEST_F(CheckpointTest, RefusesAHugeManifest) {
  fs::resize_file(folder_ / kManifestName, kMaxManifestBytes + 1);
  ExpectDamage(HasSubstr("more than the limit"));
}

TEST_F(CheckpointTest, ReadsNothingOutsideItsFolder) {
  fs::rename(model_, root_ / "deep" / "x.safetensors");
  EditManifest(folder_, "model.safetensors", "../x.safetensors");
  ExpectDamage(AllOf(HasSubstr("manifest.json"), HasSubstr("../x")));
}

TEST_F(CheckpointTest, ANewerVersionIsNeitherReadNorReplaced) {
  EditManifest(folder_, "\"version\": 1", "\"version\": 3");
  for (const absl::Status& status :
       {ReadCheckpoint(files_, folder_).status(),
        VerifyCheckpoint(files_, folder_),
        WriteCheckpoint(files_, folder_, MarkedCheckpoint(9, 2))}) {
    EXPECT_TRUE(absl::IsUnimplemented(status)) << status;
    EXPECT_THAT(status, FailsWith(HasSubstr("manifest.json: has format")));
  }
}

TEST_F(CheckpointTest, AFailedReadIsNeverDamage) {
  for (int n = 1;; ++n) {
    FaultyFileSystem faulty;
    faulty.FailOnceAt(n, EACCES);
    const absl::Status status = ReadCheckpoint(faulty, folder_).status();
    if (!faulty.triggered()) {
      EXPECT_GT(n, 8);
      break;
    }
    EXPECT_TRUE(absl::IsPermissionDenied(status)) << n << ": " << status;
  }
}

TEST_F(CheckpointTest, ReplacesNothingButACheckpointOrAnEmptyFolder) {
  WriteTestFile(root_ / "file", "mine");
  WriteTestFile(root_ / "notes" / "a.txt", "mine");
  WriteTestFile(root_ / "site" / "manifest.json", "{}");
  WriteTestFile(folder_ / "a.txt", "mine");
  const Checkpoint checkpoint = MarkedCheckpoint(1, 2);
  for (const char* name : {"file", "notes", "site", "deep/one", "."}) {
    EXPECT_TRUE(absl::IsAlreadyExists(
        WriteCheckpoint(files_, root_ / name, checkpoint)))
        << name;
  }
  EXPECT_THAT(NamesIn(root_), ElementsAre("deep", "file", "notes", "site"));
  EXPECT_EQ(MarkOf(folder_), 1);

  fs::create_directory(root_ / "empty");
  ASSERT_OK(WriteCheckpoint(files_, root_ / "empty" / "", checkpoint));
  EXPECT_EQ(MarkOf(root_ / "empty"), 2);
}

TEST_F(CheckpointTest, ContentThatCannotBeWrittenLeavesTheOldOne) {
  Checkpoint bad = MarkedCheckpoint(9, 2);
  bad.parts["optimizer"].tensors.Set("hole", {});
  EXPECT_THAT(WriteCheckpoint(files_, folder_, bad),
              FailsWith(HasSubstr("hole")));
  EXPECT_THAT(WriteCheckpoint(files_, folder_, {.parts = {{"../x", {}}}}),
              FailsWith(HasSubstr("cannot name a part")));
  EXPECT_THAT(WriteCheckpoint(files_, folder_, {.step = -1}),
              FailsWith(HasSubstr("step -1")));
  EXPECT_THAT(WriteCheckpoint(files_, "", {}),
              FailsWith(HasSubstr("must end with a folder's name")));
  EXPECT_EQ(MarkOf(folder_), 1);
  EXPECT_THAT(NamesIn(root_ / "deep"), ElementsAre("one"));
}

class PowerCutTest : public ::testing::TestWithParam<Survives> {};
INSTANTIATE_TEST_SUITE_P(All, PowerCutTest,
                         ::testing::ValuesIn(kEveryPowerCut));

TEST_P(PowerCutTest, ANewCheckpointIsAbsentOrWhole) {
  for (int n = 1;; ++n) {
    SCOPED_TRACE(n);
    const fs::path folder = NewTestFolder() / "a" / "b" / "one";
    FaultyFileSystem files;
    files.CutPowerAt(n, GetParam());
    const absl::Status written =
        WriteCheckpoint(files, folder, MarkedCheckpoint(1, 1));
    EXPECT_EQ(written.ok(), !files.triggered());
    if (written.ok()) files.CutPowerNow(GetParam());
    if (written.ok() || fs::exists(folder)) EXPECT_EQ(MarkOf(folder), 1);
    if (written.ok()) break;
  }
}

TEST_P(PowerCutTest, AReplacedCheckpointIsTheOldOrTheNew) {
  for (int n = 1;; ++n) {
    SCOPED_TRACE(n);
    const fs::path folder = NewTestFolder() / "one";
    FaultyFileSystem files;
    ASSERT_OK(WriteCheckpoint(files, folder, MarkedCheckpoint(1, 1)));
    files.CutPowerAt(n, GetParam());
    if (WriteCheckpoint(files, folder, MarkedCheckpoint(1, 2)).ok()) {
      EXPECT_FALSE(files.triggered());
      files.CutPowerNow(GetParam());
      EXPECT_EQ(MarkOf(folder), 2);
      break;
    }
    const int survivor = MarkOf(folder);
    EXPECT_THAT(survivor, AnyOf(1, 2));

    // The power also fails at each point of clearing what the first cut left.
    for (int again = 1; again < 20; ++again) {
      files.CutPowerAt(again, GetParam());
      EXPECT_FALSE(WriteCheckpoint(files, folder, MarkedCheckpoint(1, 3)).ok());
      EXPECT_EQ(MarkOf(folder), survivor);
    }
    files.Heal();
    ASSERT_OK(WriteCheckpoint(files, folder, MarkedCheckpoint(1, 3)));
    EXPECT_EQ(MarkOf(folder), 3);
    EXPECT_THAT(NamesIn(folder.parent_path()), ElementsAre("one"));
  }
}

}  // namespace
}  // namespace sconce
