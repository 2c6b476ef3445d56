#ifndef SCONCE_TRAINER_PREDICT_PREDICTOR_H_
#define SCONCE_TRAINER_PREDICT_PREDICTOR_H_

#include <filesystem>
#include <memory>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "sconce/base/tensor_dict.h"
#include "sconce/modules/data_spec.h"

namespace sconce {
namespace internal {
class Inference;
}  // namespace internal

struct PredictorOptions {
  // "best", "last", or the path of a checkpoint or of weights.
  std::string checkpoint = "best";
  // Changes to the run's config, each "path=value" as `train` takes them.
  std::vector<std::string> overrides;
};

// What the model made of one input.
struct Prediction {
  // What identifies the input, such as its file. May be empty.
  std::string name;
  // The likeliest class's name, or the generated text. Otherwise empty.
  std::string text;
  // On the CPU: "probabilities" of the classes, "prediction" in the targets'
  // units, generated "tokens", or else this input's row of each output.
  TensorDict values;
};

// A trained run's model, with the preprocessing that it was trained with. It
// only reads the run's folder. Use one from one thread at a time.
//
//   const auto predictor = OrThrow(Predictor::Load("runs/penguins-1"));
//   for (const Prediction& row : OrThrow(predictor->PredictFrom("new.csv"))) {
//     std::cout << row.text << '\n';
//   }
class Predictor {
 public:
  // The program must link the components that the run's config names.
  static absl::StatusOr<std::unique_ptr<Predictor>> Load(
      const std::filesystem::path& run_dir,
      const PredictorOptions& options = {});

  ~Predictor();

  // The training data's shape, and the names of its classes or targets.
  const DataSpec& spec() const;

  // The model's outputs for tensors as it takes them, so already scaled. A
  // classifier's get "probabilities" and "class" too; that is -1 if they are
  // NaN. They are on the device of the batch's first tensor.
  absl::StatusOr<TensorDict> Predict(const TensorDict& batch);

  // One for each input at `path`, which stands for data.path; an empty one
  // leaves that as it is. Data without a NewInputs gives its test samples.
  absl::StatusOr<std::vector<Prediction>> PredictFrom(
      const std::filesystem::path& path);

  // The same, batch by batch, into a .csv, .jsonl or .npy file.
  absl::Status PredictToFile(const std::filesystem::path& path,
                             const std::filesystem::path& output);

 private:
  explicit Predictor(std::unique_ptr<internal::Inference> inference);

  std::unique_ptr<internal::Inference> inference_;
};

}  // namespace sconce

#endif  // SCONCE_TRAINER_PREDICT_PREDICTOR_H_
