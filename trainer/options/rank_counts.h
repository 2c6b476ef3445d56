// Reads what a config says of its ranks, once WithRankCounts has filled it in.

#ifndef SCONCE_TRAINER_OPTIONS_RANK_COUNTS_H_
#define SCONCE_TRAINER_OPTIONS_RANK_COUNTS_H_

#include <algorithm>
#include <chrono>
#include <cstdint>

#include "sconce/trainer/trainer_options.pb.h"

namespace sconce::internal {

inline std::int64_t RankCount(const TrainerConfig& config) {
  return std::int64_t{std::max(config.devices(), 1)} *
         std::max(config.num_nodes(), 1);
}

// Returns the number of parts into which each batch of the data is split.
inline std::int64_t ShareCount(const TrainerConfig& config) {
  const bool splits =
      !config.has_replace_sampler_ddp() || config.replace_sampler_ddp();
  return splits ? RankCount(config) : 1;
}

inline std::chrono::milliseconds RankTimeout(const TrainerConfig& config) {
  constexpr double kUsualSeconds = 600;
  return std::chrono::ceil<std::chrono::milliseconds>(
      std::chrono::duration<double>(config.has_rank_timeout_seconds()
                                        ? config.rank_timeout_seconds()
                                        : kUsualSeconds));
}

}  // namespace sconce::internal

#endif  // SCONCE_TRAINER_OPTIONS_RANK_COUNTS_H_
