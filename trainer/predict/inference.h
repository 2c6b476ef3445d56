// Runs trained weights on new inputs. Errors are thrown as StatusError; one in
// the inputs, or in what the model makes of them, is InvalidArgument.

#ifndef SCONCE_TRAINER_PREDICT_INFERENCE_H_
#define SCONCE_TRAINER_PREDICT_INFERENCE_H_

#include <cstdint>
#include <filesystem>
#include <functional>
#include <memory>

#include "absl/functional/function_ref.h"
#include "sconce/modules/model.h"
#include "sconce/trainer/data/data.pb.h"
#include "sconce/trainer/data/new_inputs.h"
#include "sconce/trainer/load/trained_model.h"
#include "sconce/trainer/predict/predicted_batch.h"

namespace sconce::internal {

struct PredictionInputs {
  DataConfig config;
  std::shared_ptr<NewInputs> samples;
  // No NewInputs is registered for this kind of data.
  bool is_test_split = false;
};

// It leaves LibTorch's random state alone, except in `Forward`.
class Inference {
 public:
  explicit Inference(TrainedModel trained);

  const TrainedModel& trained() const { return trained_; }
  const FittedData& fitted() const { return *fitted_; }
  Model& model() { return *model_; }
  const DataSpec& spec() const { return fitted_->spec; }

  // The one place where the model runs.
  TensorDict Forward(const TensorDict& given);

  PredictionInputs Open(const DataConfig& data) const;

  // Gives `take` each batch in order. What the model draws follows the config's
  // seed. While it writes a text, `on_text` gets all of that so far.
  void Predict(
      const PredictionInputs& inputs,
      absl::FunctionRef<void(const PredictedBatch&)> take,
      const std::function<void(const std::string&)>& on_text = nullptr);

  // The same into a file, atomically. Returns the number of rows.
  std::int64_t PredictToFile(const PredictionInputs& inputs,
                             const std::filesystem::path& output);

 private:
  void PredictBatch(NewInputs& samples, PredictedBatch& batch);

  TrainedModel trained_;
  std::shared_ptr<const FittedData> fitted_;
  std::shared_ptr<Model> model_;
};

}  // namespace sconce::internal

#endif  // SCONCE_TRAINER_PREDICT_INFERENCE_H_
