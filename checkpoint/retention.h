// These functions choose the checkpoints to keep. Nothing here touches a file.

#ifndef SCONCE_CHECKPOINT_RETENTION_H_
#define SCONCE_CHECKPOINT_RETENTION_H_

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

namespace sconce {

struct RetentionPolicy {
  // This many of the best are kept. 0 keeps only the newest; -1 deletes none.
  int top_k = 1;
  bool higher_is_better = false;
  // Two give a damaged one a fallback. The newest is kept even at 0.
  int keep_newest = 2;
};

struct ScoredStep {
  std::int64_t step = 0;
  std::optional<double> score = std::nullopt;
};

// This says where the run that is saving stands among the checkpoints.
struct RunPosition {
  // It saved this step last. In a reused folder this may be below the highest;
  // the newest up to it are then kept as well.
  std::optional<std::int64_t> saved;
  // It resumed from this step, which is kept until it has saved two newer ones.
  std::optional<std::int64_t> resumed_from;
  // This step is its result so far, and is kept.
  std::optional<std::int64_t> result;
};

// Returns the steps that have a score other than NaN, best first. Of equal
// scores, the later step wins, since it has learnt for longer.
std::vector<std::int64_t> RankSteps(std::span<const ScoredStep> checkpoints,
                                    const RetentionPolicy& policy);

// Returns the steps that the policy does not keep, in ascending order.
std::vector<std::int64_t> StepsToDelete(std::span<const ScoredStep> checkpoints,
                                        const RetentionPolicy& policy,
                                        const RunPosition& position = {});

}  // namespace sconce

#endif  // SCONCE_CHECKPOINT_RETENTION_H_
