#include "sconce/tools/train_cli/predict.h"

#include <cstdint>
#include <optional>
#include <ostream>

#include "sconce/base/status.h"
#include "sconce/trainer/predict/encoding.h"
#include "sconce/trainer/predict/inference.h"
#include "sconce/trainer/run/trained_model.h"

namespace sconce::train_cli {
namespace {

void Print(internal::Inference& inference,
           const internal::PredictionInputs& inputs, std::ostream& out) {
  internal::PredictionEncoder encoder(internal::OutputFormat::kConsole);
  inference.Predict(inputs, [&](const internal::PredictedBatch& batch) {
    out << encoder.Encode(batch) << std::flush;
    TORCH_CHECK(out.good(), "the standard output cannot be written");
  });
}

}  // namespace

int Predict(const ExperimentConfig& config, const CommandLine& line,
            const Surroundings& surroundings) {
  std::optional<internal::Inference> inference;
  internal::PredictionInputs inputs;
  const absl::Status prepared = CatchAsStatus([&] {
    // A wrong name should not wait for a large model.
    if (!line.output.empty()) OrThrow(internal::FormatOf(line.output));
    inference.emplace(internal::TrainedModel(
        config, line.run_dir,
        line.checkpoint.empty() ? "best" : line.checkpoint));
    inputs = inference->Open(config.data());
  });
  if (!prepared.ok()) return surroundings.Fail(prepared, kBadInput);
  surroundings.errors << "Weights: " << inference->trained().source() << '\n';
  if (inputs.is_test_split) {
    surroundings.errors << "note: this kind of data reads no new inputs, so "
                           "these are the predictions for its test samples\n";
  }

  const absl::Status predicted = CatchAsStatus([&] {
    if (line.output.empty()) {
      Print(*inference, inputs, surroundings.out);
      return;
    }
    const std::int64_t rows = inference->PredictToFile(inputs, line.output);
    surroundings.errors << "Wrote " << rows << (rows == 1 ? " row" : " rows")
                        << " to " << line.output.string() << '\n';
  });
  if (predicted.ok()) return kDone;
  return surroundings.Fail(
      predicted, absl::IsInvalidArgument(predicted) ? kBadInput : kFailed);
}

}  // namespace sconce::train_cli
