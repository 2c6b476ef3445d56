#include <cstddef>
#include <cstdint>

#include "sconce/trainer/data/table/fuzz_format.h"

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data,
                                      std::size_t size) {
  sconce::internal::FuzzFormat(sconce::internal::TableFormat::kParquet, data,
                               size);
  return 0;
}
