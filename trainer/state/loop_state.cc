#include "sconce/trainer/state/loop_state.h"

#include <string_view>

#include "sconce/trainer/options/plan.h"

namespace sconce::internal {

std::string_view LoopState::StopReason(const TrainerConfig& config) const {
  const bool may_stop = MinimaMet(config, progress);
  if (stop_requested && may_stop) return "requested";
  const std::string_view limit = LimitReached(config, progress);
  return limit.empty() && out_of_time && may_stop ? "max_time" : limit;
}

void LoopState::DeclareState(StateRegistry& state) {
  DeclareProgress(progress, state);
  best_scores.DeclareState(state);
  state.Add("ended_step", &ended_step);
  state.Add(
      "owed_validation", [this] { return static_cast<int>(owed_validation); },
      [this](int owed) {
        owed_validation = static_cast<OwedValidation>(owed);
      });
  state.Add("stop_requested", &stop_requested);
  state.Add("train_seconds", &train_seconds);
  state.Add("threads", &threads);
  loss.DeclareState(state.Scope("loss"));
}

StateRegistry LoopState::Clock() {
  StateRegistry state;
  state.Add("elapsed_seconds", &elapsed_seconds);
  return state;
}

}  // namespace sconce::internal
