#include <cstddef>
#include <cstdint>

#include "sconce/trainer/testing/table_fuzzing.h"

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data,
                                      std::size_t size) {
  sconce::internal::FuzzFormat(sconce::internal::TableFormat::kJsonLines, data,
                               size);
  return 0;
}
