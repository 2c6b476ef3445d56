#include "sconce/trainer/data/hash.h"

#define XXH_INLINE_ALL
#include <xxhash.h>

namespace sconce::internal {

std::uint64_t Hash(std::string_view bytes, std::uint64_t seed) {
  return XXH3_64bits_withSeed(bytes.data(), bytes.size(), seed);
}

std::uint64_t Hash(std::span<const std::uint64_t> values, std::uint64_t seed) {
  return XXH3_64bits_withSeed(values.data(), values.size_bytes(), seed);
}

}  // namespace sconce::internal
