#include "sconce/checkpoint/testing/expected_tensors.h"

#include <ATen/ATen.h>

#include <algorithm>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "absl/strings/escaping.h"
#include "absl/strings/str_split.h"
#include "sconce/base/testing/helpers.h"

namespace sconce {

std::map<std::filesystem::path, TensorDict> ExpectedTensors(
    const std::filesystem::path& folder) {
  std::map<std::filesystem::path, TensorDict> files;
  const std::string text = ReadTestFile(folder / "expected.tsv");
  for (const std::string_view line :
       absl::StrSplit(text, '\n', absl::SkipEmpty())) {
    const std::vector<std::string> fields = absl::StrSplit(line, '\t');
    std::string name;
    std::string bytes;
    TORCH_CHECK(fields.size() == 5 && absl::CUnescape(fields[1], &name) &&
                    absl::HexStringToBytes(fields[4], &bytes),
                "bad line: ", line);
    std::vector<std::int64_t> shape;
    for (const std::string_view size :
         absl::StrSplit(fields[3], ',', absl::SkipEmpty())) {
      shape.push_back(std::stoll(std::string(size)));
    }
    const at::Tensor tensor =
        at::empty(shape, c10::getStringToDtypeMap().at(fields[2]));
    TORCH_CHECK(tensor.nbytes() == bytes.size(), "bad line: ", line);
    std::ranges::copy(bytes, static_cast<char*>(tensor.mutable_data_ptr()));
    files[folder / fields[0]].Set(name, tensor);
  }
  for (const std::filesystem::path path :
       std::filesystem::directory_iterator(folder)) {
    EXPECT_TRUE(files.contains(path) || path.filename() == "expected.tsv" ||
                path.filename() == "README.md" || path.filename() == "refused")
        << path << " has no expected tensors";
  }
  return files;
}

TensorDict SortedByName(const TensorDict& tensors) {
  std::vector<std::string> names = tensors.names();
  std::ranges::sort(names);
  TensorDict sorted;
  for (const std::string& name : names) sorted.Set(name, tensors.at(name));
  return sorted;
}

}  // namespace sconce
