#include "sconce/base/testing/helpers.h"

#include <cstdlib>
#include <fstream>
#include <sstream>

namespace sconce {

std::filesystem::path NewTestFolder() {
  std::string name = ::testing::TempDir() + "sconce_XXXXXX";
  EXPECT_NE(mkdtemp(name.data()), nullptr) << name;
  return name;
}

void WriteTestFile(const std::filesystem::path& path, std::string_view bytes) {
  std::filesystem::create_directories(path.parent_path());
  std::ofstream file(path, std::ios::binary);
  file << bytes << std::flush;
  EXPECT_TRUE(file.good()) << "could not write " << path;
}

std::string ReadTestFile(const std::filesystem::path& path) {
  const std::ifstream file(path, std::ios::binary);
  EXPECT_TRUE(file.good()) << "could not read " << path;
  std::ostringstream bytes;
  bytes << file.rdbuf();
  return bytes.str();
}

}  // namespace sconce
