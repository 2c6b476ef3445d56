#include "sconce/trainer/data/files/file_hasher.h"

#include <chrono>
#include <filesystem>
#include <fstream>
#include <string>
#include <thread>
#include <vector>

#include "sconce/base/testing/helpers.h"

namespace sconce::internal {
namespace {

namespace fs = std::filesystem;

HashedFiles HashWhole(const std::vector<std::string>& paths) {
  const BackgroundHasher hasher(paths, StartHashing(paths));
  while (hasher.progress().bytes < hasher.progress().total_bytes)
    std::this_thread::yield();
  return hasher.progress();
}

bool Matches(const std::vector<std::string>& paths, const HashedFiles& former) {
  HashedFiles now = StartHashing(paths);
  return CatchUp(paths, former, now);
}

TEST(FileHasherTest, ContentDecidesForSmallAndLargeFiles) {
  for (const std::uintmax_t size : {100, 257 << 20}) {
    const fs::path folder = NewTestFolder();
    WriteTestFile(folder / "a", "first");
    WriteTestFile(folder / "b", "second");
    fs::resize_file(folder / "b", size);
    EXPECT_EQ(StartHashing({folder / "a", folder / "b"}).bytes,
              size == 100 ? 105 : 0);
    const HashedFiles former = HashWhole({folder / "a", folder / "b"});

    fs::rename(folder / "b", folder / "moved");
    fs::last_write_time(folder / "moved", fs::file_time_type::clock::now() -
                                              std::chrono::hours(1));
    const std::vector<std::string> paths = {folder / "a", folder / "moved"};
    EXPECT_TRUE(Matches(paths, former));
    std::fstream(paths[1], std::ios::in | std::ios::out)
        .seekp(size - 3)
        .put('x');
    EXPECT_FALSE(Matches(paths, former));
  }
}

}  // namespace
}  // namespace sconce::internal
