// Hashes that stored runs rely on, so they must never change.

#ifndef SCONCE_TRAINER_DATA_HASH_H_
#define SCONCE_TRAINER_DATA_HASH_H_

#include <cstdint>
#include <span>
#include <string_view>

namespace sconce::internal {

// XXH3 in 64 bits.
std::uint64_t Hash(std::string_view bytes, std::uint64_t seed = 0);
std::uint64_t Hash(std::span<const std::uint64_t> values,
                   std::uint64_t seed = 0);

// Adds `value` to `hash`. The order of the values matters.
inline std::uint64_t Mix(std::uint64_t hash, std::uint64_t value) {
  std::uint64_t bits = (hash + 0x9e3779b97f4a7c15) * 0xd6e8feb86659fd93 + value;
  bits = (bits ^ (bits >> 30)) * 0xbf58476d1ce4e5b9;
  bits = (bits ^ (bits >> 27)) * 0x94d049bb133111eb;
  return bits ^ (bits >> 31);
}

}  // namespace sconce::internal

#endif  // SCONCE_TRAINER_DATA_HASH_H_
