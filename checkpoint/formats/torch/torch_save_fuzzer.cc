// Covers the pickle machine and both containers of `torch.save`. A changed zip
// archive fails its CRCs, so each input is also tried as the pickle of a sound
// one, whose storages "0" to "3" have 48 bytes each.

#include <cstddef>
#include <cstdint>
#include <string>

#include "sconce/base/status.h"
#include "sconce/checkpoint/formats/tensors/memory_file.h"
#include "sconce/checkpoint/formats/torch/zip_writer.h"
#include "sconce/checkpoint/testing/fuzzing.h"

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data,
                                      std::size_t size) {
  const std::string input = sconce::FuzzInput(data, size);
  sconce::FuzzWeights(input);
  if (input.starts_with("PK")) return 0;

  sconce::MemoryFile archive;
  sconce::ZipWriter zip(archive);
  sconce::OrThrow(zip.Add("a/data.pkl", input));
  for (const char key : {'0', '1', '2', '3'}) {
    sconce::OrThrow(
        zip.Add(std::string("a/data/") + key, std::string(48, key)));
  }
  sconce::OrThrow(zip.Finish());
  sconce::FuzzWeights(archive.bytes());
  return 0;
}
