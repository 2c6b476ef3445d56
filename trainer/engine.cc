#include "sconce/trainer/engine.h"

#include <algorithm>
#include <memory>
#include <optional>
#include <utility>

#include "absl/status/status_macros.h"
#include "sconce/base/status.h"
#include "sconce/config/diff.h"
#include "sconce/config/options.pb.h"
#include "sconce/config/slot.h"
#include "sconce/registry/registry.h"
#include "sconce/trainer/data/files/fingerprint.h"
#include "sconce/trainer/device/devices.h"
#include "sconce/trainer/device/gpus.h"
#include "sconce/trainer/device/memory.h"
#include "sconce/trainer/device/threads.h"
#include "sconce/trainer/evaluate/evaluation.h"
#include "sconce/trainer/load/build.h"
#include "sconce/trainer/load/trained_model.h"
#include "sconce/trainer/options/resolve.h"
#include "sconce/trainer/predict/encoding.h"
#include "sconce/trainer/predict/inference.h"
#include "sconce/trainer/setup/dry_run.h"

namespace sconce {
namespace internal {
namespace {

TrainedModel Find(ExperimentConfig config, const SavedWeights& weights) {
  return {Checked(std::move(config)), weights.run_dir, weights.checkpoint};
}

// Whether the weights were trained on other data. It refuses data that was then
// also scaled differently.
bool DataDiffers(const TrainedModel& trained, DataModule& data) {
  const std::optional<DataFingerprint> former = trained.Fingerprint();
  if (!former.has_value()) return false;
  DataFingerprint now = FingerprintOf(data);
  if (HasSameSamples(*former, now) && former->SplitsAlike(now)) return false;
  TORCH_CHECK(
      trained.fitted() != nullptr || data.Preprocessing().tensors.empty(),
      trained.source(),
      ": was trained on other data, whose preprocessing only its run's folder "
      "has; give --run_dir");
  return true;
}

bool IsHeldOut(const google::protobuf::FieldDescriptor& one) {
  return one.options().GetExtension(field).held_out();
}

void ClearHeldOutFiles(DataConfig& data) {
  google::protobuf::Message& kind =
      *DataConfig::GetReflection()->MutableMessage(&data,
                                                   OrThrow(SlotChoice(data)));
  for (int i = 0; i < kind.GetDescriptor()->field_count(); ++i) {
    const google::protobuf::FieldDescriptor* const one =
        kind.GetDescriptor()->field(i);
    if (IsHeldOut(*one)) kind.GetReflection()->ClearField(&kind, one);
  }
}

// Whether the config names other data than training's, but splits it alike.
bool OnlyThePathIsNew(const TrainedModel& trained) {
  bool has_other_path = false;
  for (const ConfigChange& change :
       DiffConfigs(trained.TrainingConfig().data(), trained.config().data())) {
    if (change.path.ends_with("_fraction") || change.path == "split_seed" ||
        (!change.fields.empty() && IsHeldOut(*change.fields.back()))) {
      return false;
    }
    has_other_path |= change.path == "path";
  }
  return has_other_path;
}

// All of the data as training samples. Null if it holds some out by itself.
std::shared_ptr<DataModule> Unsplit(const TrainedModel& trained) {
  ExperimentConfig config = trained.config();
  config.mutable_data()->set_val_fraction(0);
  config.mutable_data()->set_test_fraction(0);
  std::shared_ptr<DataModule> data;
  CatchAsStatus([&] {
    ClearHeldOutFiles(*config.mutable_data());
    data = BuildData(config, {.fitted = trained.fitted()});
  }).IgnoreError();
  const bool is_whole = data != nullptr && data->splits().train != nullptr &&
                        data->splits().val == nullptr &&
                        data->splits().test == nullptr;
  return is_whole ? data : nullptr;
}

// Other data is scored whole, and data that has merely moved as it was split.
Evaluation EvaluateSaved(TrainedModel trained, bool is_test) {
  const ExperimentConfig& config = trained.config();
  std::shared_ptr<DataModule> data;
  bool is_whole = false;
  if (OnlyThePathIsNew(trained)) {
    CatchAsStatus([&] {
      const auto split = BuildData(config, trained.HistoryFor(config));
      if (!DataDiffers(trained, *split)) data = split;
    }).IgnoreError();
    if (data == nullptr) {
      data = Unsplit(trained);
      is_whole = data != nullptr;
    }
  }
  if (data == nullptr) data = BuildData(config, trained.HistoryFor(config));
  const bool data_differs = DataDiffers(trained, *data);
  Dataset* const whole = is_whole ? data->splits().train.get() : nullptr;
  const Phase phase = is_test ? TestPhase(*data, config, whole)
                              : ValidationPhase(*data, config, whole);
  TORCH_CHECK(phase.dataset != nullptr, "data: has no ",
              is_test ? "test" : "validation", " samples");
  TORCH_CHECK(phase.count > 0, "trainer.limit_", is_test ? "test" : "val",
              "_batches: is 0, so there is nothing to evaluate");
  trained.Replay(*data);
  const DataSpec& spec =
      trained.fitted() != nullptr ? trained.fitted()->spec : data->spec();
  const std::shared_ptr<Model> model = trained.Build(spec);
  const ScopedSwitches switches(config.trainer());
  const Trial trial = TryOneBatch(*model, *data, config);
  const ScopedThreads threads(
      config.trainer().has_threads()
          ? config.trainer().threads()
          : ThreadsFor(trial.largest_operation, AvailableThreads()));
  return {.source = trained.source(),
          .metrics = Evaluate(*model, phase, config, spec).metrics,
          .data_differs = data_differs,
          .samples = phase.count,
          .device = DescribeDevice(model->device())};
}

absl::StatusOr<Evaluation> TryEvaluating(const ExperimentConfig& config,
                                         const SavedWeights& weights,
                                         bool is_test) {
  return WithMemoryRemedy(CatchAsStatus([&]() -> absl::StatusOr<Evaluation> {
    return EvaluateSaved(Find(config, weights), is_test);
  }));
}

std::int64_t Print(Inference& inference, const PredictionInputs& inputs,
                   std::ostream& out) {
  PredictionEncoder encoder(OutputFormat::kConsole);
  std::int64_t rows = 0;
  // It is what has been printed of the text that is being written.
  std::string shown;
  const auto show = [&](const std::string& text) {
    out << (text.starts_with(shown) ? text.substr(shown.size()) : "\n" + text)
        << std::flush;
    TORCH_CHECK(out.good(), "the standard output cannot be written");
    shown = text;
  };
  inference.Predict(
      inputs,
      [&](const PredictedBatch& batch) {
        show(encoder.Encode(batch));
        shown.clear();
        rows += batch.size;
      },
      [&](const std::string& text) {
        // The next token may complete a character.
        if (text.starts_with(shown) && !text.ends_with("\uFFFD")) show(text);
      });
  return rows;
}

}  // namespace
}  // namespace internal

absl::StatusOr<std::shared_ptr<Engine>> Engine::For(
    const ExperimentConfig& config) {
  if (!HasSlotChoice(config.engine())) return std::make_shared<Engine>();
  auto engine = CatchAsStatus(
      [&] { return Registry<Engine>::Global().Create(config.engine()); });
  ABSL_RETURN_IF_ERROR(WithContext(engine.status(), "engine"));
  return engine;
}

absl::Status Engine::PrepareFit(const ExperimentConfig& config,
                                RunOptions options) {
  trainer_.reset();
  ABSL_ASSIGN_OR_RETURN(trainer_, Trainer::Create(config, std::move(options)));
  return absl::OkStatus();
}

absl::StatusOr<RunSummary> Engine::Fit() {
  if (trainer_ == nullptr)
    return absl::FailedPreconditionError("call PrepareFit before each Fit");
  return std::exchange(trainer_, nullptr)->Fit();
}

absl::StatusOr<Evaluation> Engine::Validate(const ExperimentConfig& config,
                                            const SavedWeights& weights) {
  return internal::TryEvaluating(config, weights, /*is_test=*/false);
}

absl::StatusOr<Evaluation> Engine::Test(const ExperimentConfig& config,
                                        const SavedWeights& weights) {
  return internal::TryEvaluating(config, weights, /*is_test=*/true);
}

absl::StatusOr<PredictionSummary> Engine::Predict(
    const ExperimentConfig& config, const SavedWeights& weights,
    const PredictionOutput& output) {
  std::unique_ptr<internal::Inference> inference;
  internal::PredictionInputs inputs;
  const absl::Status prepared = CatchAsStatus([&] {
    // A wrong name should not wait for a large model.
    if (!output.file.empty()) OrThrow(internal::FormatOf(output.file));
    TORCH_CHECK(!output.file.empty() || output.out != nullptr,
                "there is no output");
    inference =
        std::make_unique<internal::Inference>(internal::Find(config, weights));
    inputs = inference->Open(inference->trained().config().data());
  });
  if (!prepared.ok())
    return internal::WithMemoryRemedy(
        absl::InvalidArgumentError(prepared.message()));
  return internal::WithMemoryRemedy(
      CatchAsStatus([&]() -> absl::StatusOr<PredictionSummary> {
        const internal::ScopedSwitches switches(config.trainer());
        return PredictionSummary{
            .source = inference->trained().source(),
            .rows = output.file.empty()
                        ? internal::Print(*inference, inputs, *output.out)
                        : inference->PredictToFile(inputs, output.file),
            .used_test_samples = inputs.is_test_split,
            .device = internal::DescribeDevice(inputs.samples->device())};
      }));
}

}  // namespace sconce
