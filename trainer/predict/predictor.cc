#include "sconce/trainer/predict/predictor.h"

#include <utility>

#include "absl/memory/memory.h"
#include "sconce/base/status.h"
#include "sconce/config/load.h"
#include "sconce/config/slot.h"
#include "sconce/trainer/load/trained_model.h"
#include "sconce/trainer/predict/inference.h"
#include "sconce/trainer/run/folder.h"

namespace sconce {
namespace {

using Path = std::filesystem::path;

// Not an override, in which some characters of a name would need escaping.
internal::PredictionInputs OpenAt(const internal::Inference& inference,
                                  const Path& path) {
  DataConfig data = inference.trained().config().data();
  if (!path.empty()) {
    auto& component = *DataConfig::GetReflection()->MutableMessage(
        &data, OrThrow(SlotChoice(data)));
    const auto* const entry =
        component.GetDescriptor()->FindFieldByName("path");
    TORCH_CHECK(entry != nullptr && !entry->is_repeated() &&
                    entry->cpp_type() ==
                        google::protobuf::FieldDescriptor::CPPTYPE_STRING,
                "data: ", component.GetDescriptor()->name(),
                " has no path to read inputs from");
    component.GetReflection()->SetString(
        &component, entry, std::filesystem::absolute(path).string());
  }
  return inference.Open(data);
}

void AppendRows(const internal::PredictedBatch& batch,
                std::vector<Prediction>& rows) {
  for (std::int64_t i = 0; i < batch.size; ++i) {
    Prediction& row = rows.emplace_back();
    if (!batch.names.empty()) row.name = batch.names[i];
    if (!batch.texts.empty()) row.text = batch.texts[i];
    // Copies, since a model may fill the same memory for its next batch.
    for (const auto& [name, values] : batch.numbers)
      row.values.Set(name, values[i].clone());
  }
}

}  // namespace

absl::StatusOr<std::unique_ptr<Predictor>> Predictor::Load(
    const Path& run_dir, const PredictorOptions& options) {
  return CatchAsStatus([&]() -> absl::StatusOr<std::unique_ptr<Predictor>> {
    internal::CheckIsRun(run_dir);
    ExperimentConfig config;
    ABSL_RETURN_IF_ERROR(LoadConfig({.files = {run_dir / internal::kConfigName},
                                     .overrides = options.overrides},
                                    &config));
    return absl::WrapUnique(new Predictor(
        std::make_unique<internal::Inference>(internal::TrainedModel(
            std::move(config), run_dir, options.checkpoint))));
  });
}

Predictor::Predictor(std::unique_ptr<internal::Inference> inference)
    : inference_(std::move(inference)) {}

Predictor::~Predictor() = default;

const DataSpec& Predictor::spec() const { return inference_->spec(); }

absl::StatusOr<TensorDict> Predictor::Predict(const TensorDict& batch) {
  return CatchAsStatus([&]() -> absl::StatusOr<TensorDict> {
    TensorDict outputs = inference_->Forward(batch);
    const at::Device device =
        batch.empty() ? at::kCPU : batch.begin()->second.device();
    outputs.Transform(
        [&](const std::string& /*name*/, const at::Tensor& output) {
          return output.defined() ? output.to(device) : output;
        });
    return outputs;
  });
}

absl::StatusOr<std::vector<Prediction>> Predictor::PredictFrom(
    const Path& path) {
  std::vector<Prediction> rows;
  ABSL_RETURN_IF_ERROR(CatchAsStatus([&] {
    inference_->Predict(OpenAt(*inference_, path),
                        [&](const auto& batch) { AppendRows(batch, rows); });
  }));
  return rows;
}

absl::Status Predictor::PredictToFile(const Path& path, const Path& output) {
  return CatchAsStatus(
      [&] { inference_->PredictToFile(OpenAt(*inference_, path), output); });
}

}  // namespace sconce
