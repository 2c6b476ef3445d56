#include "sconce/checkpoint/testing/tensor_files.h"

#include <ATen/ATen.h>
#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <fstream>

#include "absl/strings/str_cat.h"
#include "sconce/checkpoint/formats/tensors/element_types.h"
#include "sconce/checkpoint/formats/tensors/little_endian.h"
#include "sconce/checkpoint/formats/tensors/tensor_bytes.h"
#include "sconce/checkpoint/formats/weights.h"

namespace sconce {
namespace {

using ::testing::HasSubstr;
using ::testing::StartsWith;

// Makes large allocations fail, even those that are never touched.
class MemoryCap {
 public:
  explicit MemoryCap(rlim_t more_bytes) {
    rlim_t pages = 0;
    std::ifstream("/proc/self/statm") >> pages;
    EXPECT_EQ(getrlimit(RLIMIT_AS, &before_), 0);
    rlimit cap = before_;
    cap.rlim_cur = std::min(cap.rlim_cur, (pages * getpagesize()) + more_bytes);
    EXPECT_EQ(setrlimit(RLIMIT_AS, &cap), 0);
  }
  ~MemoryCap() { setrlimit(RLIMIT_AS, &before_); }

  MemoryCap(const MemoryCap&) = delete;
  MemoryCap& operator=(const MemoryCap&) = delete;

 private:
  rlimit before_ = {};
};

std::filesystem::path FileOf(std::string_view bytes) {
  static const std::filesystem::path path = NewTestFolder() / "weights";
  // Overwriting makes some file systems flush.
  std::filesystem::remove(path);
  WriteTestFile(path, bytes);
  return path;
}

}  // namespace

std::string SafetensorsBytes(std::string_view json, std::string_view data) {
  return absl::StrCat(LittleEndian(json.size(), 8), json, data);
}

std::string CountingFloats(int count) {
  return std::string(BytesOf(at::arange(count, at::kFloat)));
}

TensorDict EveryType() {
  at::manual_seed(1);
  TensorDict tensors;
  for (const ElementType& type : ElementTypes()) {
    const int end = type.type == at::kBool ? 2 : 256;
    tensors.Set(std::string(type.python),
                at::randint(end, {3, 16}, at::kByte).view(type.type));
  }
  return tensors;
}

void ExpectSameTensors(const TensorDict& found, const TensorDict& expected) {
  ASSERT_EQ(found.names(), expected.names());
  for (const auto& [name, tensor] : expected) {
    const at::Tensor& other = found.at(name);
    EXPECT_EQ(other.scalar_type(), tensor.scalar_type()) << name;
    EXPECT_EQ(other.sizes(), tensor.sizes()) << name;
    EXPECT_TRUE(BytesOf(Packed(other)) == BytesOf(Packed(tensor))) << name;
  }
}

absl::StatusOr<TensorFile> ReadBytes(std::string_view bytes,
                                     const ReadOptions& options) {
  return ReadWeights(FileOf(bytes), options);
}

void ExpectFileRefused(const std::filesystem::path& path,
                       std::string_view cause) {
  const absl::Status status = [&] {
    const MemoryCap cap(rlim_t{64} << 20);
    return ReadWeights(path).status();
  }();
  const std::string start = path.string() + ": ";
  ASSERT_THAT(status, FailsWith(StartsWith(start))) << cause;
  EXPECT_THAT(status.message().substr(start.size()), HasSubstr(cause));
  // These would mean that an exception stood in for a check.
  EXPECT_FALSE(absl::IsUnknown(status) || absl::IsResourceExhausted(status))
      << status;
}

void ExpectRefused(std::string_view bytes, std::string_view cause) {
  ExpectFileRefused(FileOf(bytes), cause);
}

}  // namespace sconce
