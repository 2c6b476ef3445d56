#ifndef SCONCE_CHECKPOINT_FORMATS_TENSORS_LITTLE_ENDIAN_H_
#define SCONCE_CHECKPOINT_FORMATS_TENSORS_LITTLE_ENDIAN_H_

#include <cstdint>
#include <string>

namespace sconce {

// Returns the lowest `width` bytes of `value`, the least significant first.
inline std::string LittleEndian(std::uint64_t value, int width) {
  std::string bytes;
  for (int i = 0; i < width; ++i, value >>= 8) {
    bytes += static_cast<char>(value & 0xff);
  }
  return bytes;
}

}  // namespace sconce

#endif  // SCONCE_CHECKPOINT_FORMATS_TENSORS_LITTLE_ENDIAN_H_
