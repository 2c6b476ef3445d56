// Which checkpoints to keep. Nothing here touches a file.

#ifndef SCONCE_CHECKPOINT_RETENTION_H_
#define SCONCE_CHECKPOINT_RETENTION_H_

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

namespace sconce {

struct RetentionPolicy {
  // How many of the best to keep. 0 keeps only the newest; -1 deletes nothing.
  int top_k = 1;
  bool higher_is_better = false;
  // Two, so that a damaged one has a fallback. The newest is kept even at 0.
  int keep_newest = 2;
};

struct ScoredStep {
  std::int64_t step = 0;
  std::optional<double> score = std::nullopt;
};

// Where the run that is saving stands among the checkpoints.
struct RunPosition {
  // The step that it saved last. In a reused folder this may be below the
  // highest; the newest up to it are then kept as well.
  std::optional<std::int64_t> saved;
  // The step that it resumed from, kept until it has saved two newer ones.
  std::optional<std::int64_t> resumed_from;
  // The step of its result so far, which is kept.
  std::optional<std::int64_t> result;
};

// The steps that have a score other than NaN, best first. Of equal scores, the
// later step wins, since it has learnt for longer.
std::vector<std::int64_t> RankSteps(std::span<const ScoredStep> checkpoints,
                                    const RetentionPolicy& policy);

// The steps that the policy does not keep, in ascending order.
std::vector<std::int64_t> StepsToDelete(std::span<const ScoredStep> checkpoints,
                                        const RetentionPolicy& policy,
                                        const RunPosition& position = {});

}  // namespace sconce

#endif  // SCONCE_CHECKPOINT_RETENTION_H_
