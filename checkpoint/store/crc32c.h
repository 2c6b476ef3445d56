#ifndef SCONCE_CHECKPOINT_STORE_CRC32C_H_
#define SCONCE_CHECKPOINT_STORE_CRC32C_H_

#include <cstddef>
#include <cstdint>
#include <string_view>

namespace sconce {

// The CRC-32C of the bytes that gave `crc`, followed by `bytes`. Abseil's is
// built without the processor's instruction; this uses it where there is one.
std::uint32_t Crc32c(std::string_view bytes, std::uint32_t crc = 0);

// The CRC-32C of two runs of bytes, one after the other.
std::uint32_t JoinCrc32c(std::uint32_t first, std::uint32_t second,
                         std::size_t second_size);

}  // namespace sconce

#endif  // SCONCE_CHECKPOINT_STORE_CRC32C_H_
