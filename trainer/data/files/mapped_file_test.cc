#include "sconce/trainer/data/files/mapped_file.h"

#include <csignal>
#include <filesystem>
#include <string>

#include "sconce/base/testing/helpers.h"
#include "sconce/trainer/data/arrays/array.h"

namespace sconce::internal {
namespace {

using ::testing::HasSubstr;

TEST(MappedFileTest, ReadingAFileThatShrankIsAnErrorThatNamesIt) {
  constexpr int kSize = 20'000;
  const auto folder = NewTestFolder();
  WriteTestFile(folder / "whole", "abc");
  const auto whole = *MappedFile::Open(folder / "whole");
  // To nothing, by whole pages, and within the last page.
  for (const int left : {0, 5000, kSize - 1}) {
    WriteTestFile(folder / "cut", std::string(kSize, 'x'));
    const auto file = *MappedFile::Open(folder / "cut");
    const Array array = {.shape = {kSize}, .bytes = file->bytes()};
    std::string out(kSize, ' ');
    array.CopyRows(0, kSize, out.data());
    EXPECT_EQ(out.back(), 'x');

    std::filesystem::resize_file(folder / "cut", left);
    EXPECT_THAT([&] { array.CopyRows(0, kSize, out.data()); },
                testing::ThrowsMessage<std::exception>(HasSubstr("/cut: ")));
    EXPECT_THAT(file->ReadAt(0, out), FailsWith(HasSubstr("/cut: ")));
    EXPECT_OK(CheckMappedBytes(whole->bytes()));
  }
}

TEST(MappedFileDeathTest, AnotherBusErrorStillEndsTheProcess) {
  const auto path = NewTestFolder() / "file";
  WriteTestFile(path, "abc");
  const auto file = *MappedFile::Open(path);
  EXPECT_DEATH(std::raise(SIGBUS), "");
}

}  // namespace
}  // namespace sconce::internal
