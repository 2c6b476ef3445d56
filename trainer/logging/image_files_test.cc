#include "sconce/trainer/logging/image_files.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <cstdint>
#include <filesystem>
#include <string>
#include <vector>

#include "sconce/base/status.h"
#include "sconce/base/testing/faulty_file_system.h"
#include "sconce/base/testing/helpers.h"
#include "sconce/base/utf8.h"
#include "sconce/trainer/logging/metrics_log.h"
#include "sconce/trainer/logging/png_codec.h"

namespace sconce::internal {
namespace {

namespace fs = std::filesystem;
using ::testing::ElementsAre;
using ::testing::FieldsAre;
using ::testing::HasSubstr;
using ::testing::SizeIs;

class ImageFilesTest : public ::testing::Test {
 public:
  MetricsLog Open(std::int64_t step) {
    return OrThrow(MetricsLog::Open(files, run, step, /*with_lines=*/false));
  }

  static absl::Status Log(MetricsLog& log, std::int64_t step,
                          const TensorDict& logged) {
    return log.Write({.step = step, .position = 1}, {}, {.images = logged});
  }

  std::vector<std::string> List(const fs::path& folder) {
    return OrThrow(files.List(folder));
  }

  fs::path run = NewTestFolder();
  fs::path images = run / "logged/images";
  at::Tensor grey = at::ones({1, 2, 2});
  FaultyFileSystem files;
};

TEST_F(ImageFilesTest, HoldThePixelsThatWereLogged) {
  MetricsLog log = Open(0);
  for (const std::int64_t channels : {1, 3, 4}) {
    const at::Tensor bytes = at::randint(256, {channels, 5, 7}, at::kByte);
    ASSERT_OK(Log(log, 12, {{"val/bytes", bytes}, {"floats", bytes / 255.0}}));
    for (const char* folder : {"val.bytes", "floats"}) {
      EXPECT_TRUE(OrThrow(DecodePng(ReadTestFile(images / folder /
                                                 "step_000000012.png")))
                      .equal(bytes));
    }
  }
}

TEST_F(ImageFilesTest, EveryNameHasOneFolderOfItsOwn) {
  const std::vector<std::string> names = {
      "",    ".",   "..",    "/",      "//",   "../../x", "/tmp/x",
      "a/b", "a.b", "a%2Eb", "a\\b\n", "\xff", "%",       "größe"};
  TensorDict logged = {{std::string("a\0b", 3), grey}};
  for (const std::string& name : names) {
    EXPECT_EQ(ImageNameOf(ImageFolderName(name)), name);
    logged.Set(name, grey);
  }
  std::string long_name = "x";
  for (int i = 0; i < 3000; ++i) long_name += "ü";
  logged.Set(long_name + "1", grey);
  logged.Set(long_name + "2", grey);
  ASSERT_OK(WriteImageFiles(files, run, 1, logged));
  EXPECT_THAT(List(run), ElementsAre("logged"));
  EXPECT_THAT(List(run / "logged"), ElementsAre("images"));
  EXPECT_THAT(List(images), SizeIs(logged.size()));
  for (const std::string& folder : List(images)) {
    EXPECT_TRUE(IsUtf8(folder) && !folder.starts_with('.')) << folder;
    EXPECT_THAT(List(images / folder), ElementsAre("step_000000001.png"));
  }
}

TEST_F(ImageFilesTest, ResumingDropsLaterStepsAndNothingOfTheUsers) {
  MetricsLog log = Open(0);
  ASSERT_OK(Log(log, 2, {{"a", grey}}));
  ASSERT_OK(Log(log, 3, {{"a", grey}, {"b", grey}}));
  WriteTestFile(images / "notes.txt", "");
  WriteTestFile(images / "a/video.gif", "");
  Open(2);
  EXPECT_THAT(List(images), ElementsAre("a", "notes.txt"));
  EXPECT_THAT(List(images / "a"),
              ElementsAre("step_000000002.png", "video.gif"));
  EXPECT_THAT(OrThrow(LatestImageFiles(files, run)),
              ElementsAre(FieldsAre(2, images / "a/step_000000002.png")));
}

TEST_F(ImageFilesTest, EveryFailureToWriteIsReported) {
  MetricsLog log = Open(0);
  ASSERT_OK(Log(log, 1, {{"a", grey}}));
  absl::Status last;
  for (int n = 1;; ++n) {
    files.FailOnceAt(n);
    const absl::Status written = Log(log, 2, {{"a", grey}});
    ASSERT_EQ(written.ok(), !files.triggered()) << n;
    if (written.ok()) break;
    last = written;
    files.Heal();
  }
  EXPECT_THAT(last, FailsWith(HasSubstr("images/a")));
}

TEST_F(ImageFilesTest, AnImageTooLongForPngDoesNotStopTheRun) {
  MetricsLog log = Open(0);
  const at::Tensor strip = at::zeros({1, 1, kLongestPngSide + 1}, at::kByte);
  ASSERT_OK(Log(log, 1, {{"long", strip}, {"fits", strip.slice(2, 1)}}));
  EXPECT_THAT(List(images), ElementsAre("fits"));
}

}  // namespace
}  // namespace sconce::internal
