#ifndef SCONCE_TRAINER_DATA_SPLIT_MIX_H_
#define SCONCE_TRAINER_DATA_SPLIT_MIX_H_

#include <cstdint>

#include "absl/numeric/int128.h"

namespace sconce::internal {

// SplitMix64: random numbers that depend only on the constructor's arguments,
// and on no library's version. Stored runs rely on them, so they must never
// change.
class SplitMix {
 public:
  SplitMix(std::uint64_t seed, std::uint64_t stream) : state_(seed) {
    Branch(stream);
  }

  // The numbers of one sample in one epoch.
  SplitMix(std::uint64_t seed, std::uint64_t epoch, std::uint64_t sample)
      : SplitMix(seed, epoch) {
    Branch(sample);
  }

  // From 0 to count - 1.
  std::uint64_t Below(std::uint64_t count) {
    return absl::Uint128High64(absl::uint128(Next()) * count);
  }

  double Between(double low, double high) {
    return low + (high - low) * (static_cast<double>(Next() >> 11) * 0x1p-53);
  }

 private:
  std::uint64_t Next() {
    std::uint64_t bits = state_ += 0x9e3779b97f4a7c15;
    bits = (bits ^ (bits >> 30)) * 0xbf58476d1ce4e5b9;
    bits = (bits ^ (bits >> 27)) * 0x94d049bb133111eb;
    return bits ^ (bits >> 31);
  }

  void Branch(std::uint64_t stream) {
    state_ = Next() ^ stream;
    state_ = Next();
  }

  std::uint64_t state_;
};

}  // namespace sconce::internal

#endif  // SCONCE_TRAINER_DATA_SPLIT_MIX_H_
