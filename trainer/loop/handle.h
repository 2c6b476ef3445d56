#ifndef SCONCE_TRAINER_LOOP_HANDLE_H_
#define SCONCE_TRAINER_LOOP_HANDLE_H_

#include <filesystem>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "sconce/trainer/callback.h"
#include "sconce/trainer/loop/saver.h"
#include "sconce/trainer/state/save_and_resume.h"

namespace sconce::internal {

// What the trainer shows its callbacks.
class Handle : public RunHandle {
 public:
  Handle(RunState& run, Saver& saver) : run_(run), saver_(saver) {}

  const Progress& progress() const override { return run_.progress; }
  Model& model() override { return *run_.model; }
  Monitor& monitor() override { return run_.learner->monitor(); }
  void RequestStop() override { run_.stop_requested = true; }
  void RequestCheckpoint(const std::string& name,
                         const std::filesystem::path& folder) override {
    saver_.Request(name, folder);
  }
  bool ending() const override { return !StopReason(run_).empty(); }
  bool may_stop() const override {
    return MinimaMet(run_.config.trainer(), run_.progress);
  }
  void UseWeightsAsResult() override {
    saver_.UseStepAsResult();
    has_new_result_ = true;
  }
  bool validation_is_extra() const override { return validation_is_extra_; }
  std::vector<ParameterGroup> groups() override;
  void SetLearningRates(const std::vector<double>& rates) override;
  void SetTrainingWeightsAside() override;
  void ForwardOneEpoch() override;

  void set_validation_is_extra(bool is_extra) {
    validation_is_extra_ = is_extra;
  }

  // Whether UseWeightsAsResult was called since this last was.
  bool TakeNewResult() { return std::exchange(has_new_result_, false); }

  // Undoes all changes to the weights since they were set aside.
  void TakeUpTrainingWeights();

 private:
  RunState& run_;
  Saver& saver_;
  bool validation_is_extra_ = false;
  bool has_new_result_ = false;
};

}  // namespace sconce::internal

#endif  // SCONCE_TRAINER_LOOP_HANDLE_H_
