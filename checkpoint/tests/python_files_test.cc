// Reads files that PyTorch, Lightning and safetensors wrote.

#include <filesystem>

#include "sconce/base/status.h"
#include "sconce/checkpoint/formats/weights.h"
#include "sconce/checkpoint/testing/expected_tensors.h"
#include "sconce/checkpoint/testing/tensor_files.h"

namespace sconce {
namespace {

using ::testing::IsSupersetOf;
using ::testing::Pair;

constexpr char kFolder[] = "checkpoint/tests/testdata";

TensorFile Read(const char* name) {
  return OrThrow(ReadWeights(std::filesystem::path(kFolder) / name));
}

TEST(PythonFiles, GiveEveryBitThatPythonSaved) {
  for (const auto& [path, expected] : ExpectedTensors(kFolder)) {
    SCOPED_TRACE(path);
    ExpectSameTensors(SortedByName(OrThrow(ReadWeights(path)).tensors),
                      SortedByName(expected));
  }
}

TEST(PythonFiles, KeepTiedTensorsTied) {
  for (const char* name : {"views.pt", "views_legacy.pt"}) {
    const TensorDict tensors = Read(name).tensors;
    EXPECT_EQ(tensors.at("tied").const_data_ptr(),
              tensors.at("base").const_data_ptr())
        << name;
  }
}

TEST(PythonFiles, KeepAScriptModulesTies) {
  for (const char* name : {"scripted.pt", "traced.pt"}) {
    const TensorDict tensors = Read(name).tensors;
    EXPECT_TRUE(
        tensors.at("head.weight").is_alias_of(tensors.at("model.0.weight")))
        << name;
  }
}

TEST(PythonFiles, FrozenAndQuantizedModulesAreRefusedByName) {
  const std::filesystem::path folder =
      std::filesystem::path(kFolder) / "refused";
  ExpectFileRefused(folder / "frozen.pt", "is a frozen TorchScript module");
  ExpectFileRefused(folder / "quantized.pt",
                    "\"0._packed_params._packed_params\": it is quantized");
}

TEST(PythonFiles, GiveTheirMetadata) {
  EXPECT_THAT(Read("lightning.ckpt").metadata,
              IsSupersetOf({Pair("epoch", "2"), Pair("step", "6")}));
  EXPECT_THAT(Read("types.safetensors").metadata,
              IsSupersetOf({Pair("step", "70"), Pair("note", "a \"b\"\n")}));
}

}  // namespace
}  // namespace sconce
