#include <cstddef>
#include <cstdint>
#include <string_view>

#include "sconce/trainer/data/idx_format.h"

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data,
                                      std::size_t size) {
  sconce::ParseIdx({reinterpret_cast<const char*>(data), size}).IgnoreError();
  return 0;
}
