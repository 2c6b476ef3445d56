#include "sconce/checkpoint/store/crc32c.h"

#include <cstring>

#include "absl/crc/crc32c.h"

#ifdef __x86_64__
#include <nmmintrin.h>
#endif

namespace sconce {
namespace {

#ifdef __x86_64__
constexpr std::size_t kWord = sizeof(std::uint64_t);
// Below this, joining three checksums costs more than it saves.
constexpr std::size_t kMinBytesForLanes = 4096;

std::uint64_t LoadWord(const char* bytes) {
  std::uint64_t word = 0;
  std::memcpy(&word, bytes, kWord);
  return word;
}

std::uint32_t Invert(std::uint64_t crc) {
  return ~static_cast<std::uint32_t>(crc);
}

[[gnu::target("sse4.2")]] std::uint32_t HardwareCrc32c(std::string_view bytes,
                                                       std::uint32_t crc) {
  // The instruction takes three cycles, but one can start in each.
  if (bytes.size() >= kMinBytesForLanes) {
    const std::size_t lane = bytes.size() / (3 * kWord) * kWord;
    std::uint64_t first = Invert(crc);
    std::uint64_t second = Invert(0);
    std::uint64_t third = Invert(0);
    for (std::size_t i = 0; i < lane; i += kWord) {
      first = _mm_crc32_u64(first, LoadWord(&bytes[i]));
      second = _mm_crc32_u64(second, LoadWord(&bytes[i + lane]));
      third = _mm_crc32_u64(third, LoadWord(&bytes[i + (2 * lane)]));
    }
    crc = JoinCrc32c(Invert(first), Invert(second), lane);
    crc = JoinCrc32c(crc, Invert(third), lane);
    bytes.remove_prefix(3 * lane);
  }
  std::uint64_t state = Invert(crc);
  for (; bytes.size() >= kWord; bytes.remove_prefix(kWord)) {
    state = _mm_crc32_u64(state, LoadWord(&bytes.front()));
  }
  for (const char byte : bytes) state = _mm_crc32_u8(state, byte);
  return Invert(state);
}
#endif

}  // namespace

std::uint32_t Crc32c(std::string_view bytes, std::uint32_t crc) {
#ifdef __x86_64__
  if (__builtin_cpu_supports("sse4.2")) return HardwareCrc32c(bytes, crc);
#endif
  return static_cast<std::uint32_t>(
      absl::ExtendCrc32c(absl::crc32c_t{crc}, bytes));
}

std::uint32_t JoinCrc32c(std::uint32_t first, std::uint32_t second,
                         std::size_t second_size) {
  return static_cast<std::uint32_t>(absl::ConcatCrc32c(
      absl::crc32c_t{first}, absl::crc32c_t{second}, second_size));
}

}  // namespace sconce
