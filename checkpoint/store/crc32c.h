#ifndef SCONCE_CHECKPOINT_STORE_CRC32C_H_
#define SCONCE_CHECKPOINT_STORE_CRC32C_H_

#include <crc32c/crc32c.h>

#include <cstdint>
#include <string_view>

namespace sconce {

// Returns the CRC-32C of the bytes that gave `crc`, followed by `bytes`. It
// avoids Abseil's, which is built without the processor's CRC instruction.
inline std::uint32_t Crc32c(std::string_view bytes, std::uint32_t crc = 0) {
  return crc32c::Extend(
      crc, reinterpret_cast<const std::uint8_t*>(bytes.data()), bytes.size());
}

}  // namespace sconce

#endif  // SCONCE_CHECKPOINT_STORE_CRC32C_H_
