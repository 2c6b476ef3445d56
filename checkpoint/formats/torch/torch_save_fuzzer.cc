// Covers the pickle machine, both containers of `torch.save`, and TorchScript
// archives. A changed zip archive fails its CRCs, so each input is also tried
// as the pickle, and as the code, of sound ones whose storages "0" to "3" have
// 48 bytes each.

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "sconce/base/status.h"
#include "sconce/checkpoint/formats/tensors/memory_file.h"
#include "sconce/checkpoint/formats/torch/zip_writer.h"
#include "sconce/checkpoint/testing/fuzzing.h"

namespace {

// Short names let the fuzzer find these classes, as "m.A" and so on.
constexpr std::string_view kCode = R"(class A(Module):
  __parameters__ = []
  __buffers__ = []
class B(Module):
  __parameters__ = ["w", ]
class C(Module):
  def __setstate__(
class D:
)";

// This is an `A` whose child "a" is a `B` with the tensor "w".
constexpr std::string_view kModule =
    "cm\nA\n)\x81}U\001acm\nB\n)\x81}U\001w"
    "ctorch._utils\n_rebuild_tensor_v2\n"
    "((U\007storagectorch\nFloatStorage\nU\0010U\003cpuK\014tQK\001))tRsbsb.";

void FuzzArchive(std::string_view pickle,
                 std::optional<std::string_view> code) {
  sconce::MemoryFile archive;
  sconce::ZipWriter zip(archive);
  sconce::OrThrow(zip.Add("a/data.pkl", pickle));
  for (const char key : {'0', '1', '2', '3'}) {
    sconce::OrThrow(
        zip.Add(std::string("a/data/") + key, std::string(48, key)));
  }
  if (code.has_value()) {
    sconce::OrThrow(zip.Add("a/constants.pkl", ")."));
    sconce::OrThrow(zip.Add("a/code/m.py", *code));
  }
  sconce::OrThrow(zip.Finish());
  sconce::FuzzWeights(archive.bytes());
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data,
                                      std::size_t size) {
  const std::string input = sconce::FuzzInput(data, size);
  sconce::FuzzWeights(input);
  if (input.starts_with("PK")) return 0;
  FuzzArchive(input, std::nullopt);
  // The input goes on from a whole module, and from whole classes.
  FuzzArchive(std::string(kModule.substr(0, kModule.size() - 1)) + input,
              kCode);
  FuzzArchive(kModule, std::string(kCode) + input);
  return 0;
}
