#ifndef SCONCE_TRAINER_EVALUATE_BEST_SCORES_H_
#define SCONCE_TRAINER_EVALUATE_BEST_SCORES_H_

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <vector>

#include "sconce/checkpoint/state.h"
#include "sconce/trainer/checkpoint_options.pb.h"

namespace sconce::internal {

// Keeps the scores of the best checkpoints so far. A run that keeps all of its
// checkpoints still has one best.
class BestScores {
 public:
  bool empty() const { return scores_.empty(); }
  void clear() { scores_.clear(); }

  bool WouldKeep(double score, const CheckpointConfig& config) const {
    return !std::isnan(score) &&
           std::ranges::lower_bound(scores_, Signed(score, config)) -
                   scores_.begin() <
               Places(config);
  }

  // Returns whether no earlier score was better.
  bool Add(double score, const CheckpointConfig& config) {
    if (std::isnan(score)) return false;
    const bool is_best = empty() || Signed(score, config) <= scores_.front();
    scores_.push_back(Signed(score, config));
    std::ranges::sort(scores_);
    scores_.resize(std::min<std::size_t>(scores_.size(), Places(config)));
    return is_best;
  }

  void DeclareState(StateRegistry& state) {
    state.Add("best_scores", &scores_);
  }

 private:
  static double Signed(double score, const CheckpointConfig& config) {
    return config.mode() == CheckpointConfig::MAX ? -score : score;
  }
  static int Places(const CheckpointConfig& config) {
    return config.top_k() < 0 ? 1 : config.top_k();
  }

  // The best comes first. They are negated if higher is better.
  std::vector<double> scores_;
};

}  // namespace sconce::internal

#endif  // SCONCE_TRAINER_EVALUATE_BEST_SCORES_H_
