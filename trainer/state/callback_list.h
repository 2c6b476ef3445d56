#ifndef SCONCE_TRAINER_STATE_CALLBACK_LIST_H_
#define SCONCE_TRAINER_STATE_CALLBACK_LIST_H_

#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "absl/functional/function_ref.h"
#include "sconce/base/tensor_dict.h"
#include "sconce/checkpoint/checkpoint.h"
#include "sconce/checkpoint/state.h"
#include "sconce/modules/model.h"
#include "sconce/trainer/callback.h"

namespace sconce::internal {

// Owns a run's callbacks, and what they have done to the model that must be
// undone later. Errors are thrown.
class CallbackList {
 public:
  using List = std::vector<std::shared_ptr<Callback>>;

  // The config's are called before those that RunOptions gave.
  CallbackList(List configured, List given)
      : configured_(std::move(configured)), given_(std::move(given)) {}

  bool empty() const { return configured_.empty() && given_.empty(); }
  void ForEach(absl::FunctionRef<void(Callback&)> call);

  // These are as in RunHandle.
  std::vector<std::string> Freeze(Model& model,
                                  const std::vector<std::string>& names);
  void Thaw(Model& model, const std::vector<std::string>& names);
  void SetTrainingWeightsAside(Model& model);

  // Undoes all changes to the weights since they were set aside.
  void TakeUpTrainingWeights(Model& model);
  const TensorDict& training_weights() const { return training_weights_; }

  // The first declares what goes into the trainer's part. The others handle the
  // parts that are the callbacks' own. If the config's callbacks start
  // `afresh`, what they had frozen is thawed.
  void DeclareState(StateRegistry& state);
  void Save(Checkpoint& checkpoint);
  void Restore(const Checkpoint& checkpoint, bool afresh, Model& model);

 private:
  StateRegistry StateOfConfigured();

  List configured_;
  List given_;
  bool is_calling_configured_ = false;
  // These are the parameters that the config's callbacks hold frozen.
  std::vector<std::string> frozen_;
  TensorDict training_weights_;
};

}  // namespace sconce::internal

#endif  // SCONCE_TRAINER_STATE_CALLBACK_LIST_H_
