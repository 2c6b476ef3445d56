#ifndef SCONCE_TRAINER_LOOP_HANDLE_H_
#define SCONCE_TRAINER_LOOP_HANDLE_H_

#include <filesystem>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "sconce/modules/model.h"
#include "sconce/modules/monitor.h"
#include "sconce/trainer/callback.h"
#include "sconce/trainer/loop/saver.h"
#include "sconce/trainer/options/plan.h"
#include "sconce/trainer/parameter_group.h"
#include "sconce/trainer/progress.h"
#include "sconce/trainer/state/components.h"
#include "sconce/trainer/state/loop_state.h"

namespace sconce::internal {

// Implements what the trainer shows its callbacks.
class Handle : public RunHandle {
 public:
  Handle(const Components& run, LoopState& state, Saver& saver)
      : run_(run), state_(state), saver_(saver) {}

  const Progress& progress() const override { return state_.progress; }
  Model& model() override { return *run_.model; }
  Monitor& monitor() override { return run_.learner->monitor(); }
  void RequestStop() override { state_.stop_requested = true; }
  void RequestCheckpoint(const std::string& name,
                         const std::filesystem::path& folder) override {
    saver_.Request(name, folder);
  }
  bool ending() const override {
    return !state_.StopReason(run_.config.trainer()).empty();
  }
  bool may_stop() const override {
    return MinimaMet(run_.config.trainer(), progress());
  }
  void UseWeightsAsResult() override {
    saver_.UseStepAsResult();
    has_new_result_ = true;
  }
  bool validation_is_extra() const override { return validation_is_extra_; }
  std::vector<ParameterGroup> groups() override {
    return run_.learner->optimizers().GroupsAt(progress().epoch,
                                               progress().step);
  }
  void SetLearningRates(const std::vector<double>& rates) override {
    run_.learner->optimizers().FixRates(rates);
  }
  std::vector<std::string> Freeze(
      const std::vector<std::string>& names) override {
    return run_.callbacks->Freeze(model(), names);
  }
  void Thaw(const std::vector<std::string>& names) override {
    run_.callbacks->Thaw(model(), names);
  }
  void SetTrainingWeightsAside() override;
  void ForwardOneEpoch() override;

  void set_validation_is_extra(bool is_extra) {
    validation_is_extra_ = is_extra;
  }
  // Returns whether UseWeightsAsResult was called since this last was.
  bool TakeNewResult() { return std::exchange(has_new_result_, false); }

 private:
  const Components& run_;
  LoopState& state_;
  Saver& saver_;
  bool validation_is_extra_ = false;
  bool has_new_result_ = false;
  // They make the weights that are set aside grow with the model's.
  std::vector<std::shared_ptr<void>> row_listeners_;
};

}  // namespace sconce::internal

#endif  // SCONCE_TRAINER_LOOP_HANDLE_H_
