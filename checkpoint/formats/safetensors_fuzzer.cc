// Covers safetensors and the index of shards. An input that starts with "{" is
// an index, and what follows its first zero byte is the content of its shards.

#include <cstddef>
#include <cstdint>
#include <string>

#include "sconce/checkpoint/formats/safetensors.h"
#include "sconce/checkpoint/formats/tensors/memory_file.h"
#include "sconce/checkpoint/testing/fuzzing.h"

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data,
                                      std::size_t size) {
  const std::string input = sconce::FuzzInput(data, size);
  sconce::ReadSafetensors(sconce::MemoryFile(input), "input").IgnoreError();
  sconce::FuzzWeights(input);
  const std::size_t zero = input.find('\0');
  if (input.starts_with('{') && zero != std::string::npos) {
    sconce::FuzzWeights(input.substr(0, zero), input.substr(zero + 1));
  }
  return 0;
}
