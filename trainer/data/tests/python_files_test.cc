// Reads files that NumPy and Pillow wrote.

#include <string>

#include "sconce/base/status.h"
#include "sconce/checkpoint/testing/expected_tensors.h"
#include "sconce/checkpoint/testing/tensor_files.h"
#include "sconce/trainer/data/arrays/array_file.h"
#include "sconce/trainer/data/arrays/rows.h"
#include "sconce/trainer/testing/data.h"

namespace sconce::internal {
namespace {

TEST(PythonFiles, ArraysHaveNumPysTypesAndValues) {
  for (const auto& [path, expected] :
       ExpectedTensors("trainer/data/tests/testdata/arrays")) {
    SCOPED_TRACE(path);
    const ArrayFile file =
        OrThrow(ArrayFile::Open(path, /*max_unpacked_bytes=*/1 << 20));
    TensorDict found;
    for (const std::string& name : file.names()) {
      const SourcedArray array = OrThrow(file.Read(name));
      found.Set(name, ReadRows(array, at::arange(array.rows())));
    }
    ExpectSameTensors(SortedByName(found), SortedByName(expected));
  }
}

TEST(PythonFiles, ImagesHavePillowsPixels) {
  for (const auto& [path, expected] :
       ExpectedTensors("trainer/data/tests/testdata/images")) {
    const at::Tensor& pixels = expected.at("");
    const auto images = OrThrow(CreateData<NewInputs>(
        "images", path, "", {.spec = {.input_shape = pixels.sizes().vec()}}));
    const at::Tensor found = GatherAll(*images).at("input").squeeze(0) * 255;
    ASSERT_EQ(found.sizes(), pixels.sizes()) << path;
    EXPECT_LT((found - pixels).abs().max().item<float>(), 1e-3) << path;
  }
}

}  // namespace
}  // namespace sconce::internal
