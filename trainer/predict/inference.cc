#include "sconce/trainer/predict/inference.h"

#include <algorithm>
#include <optional>
#include <string_view>
#include <utility>

#include "absl/cleanup/cleanup.h"
#include "sconce/base/files.h"
#include "sconce/base/status.h"
#include "sconce/modules/custom_prediction.h"
#include "sconce/modules/pretrained/published_folder.h"
#include "sconce/registry/registry.h"
#include "sconce/trainer/data/images/images.pb.h"
#include "sconce/trainer/data/loader/batches.h"
#include "sconce/trainer/data/text/text.pb.h"
#include "sconce/trainer/data/text_table/text_table.pb.h"
#include "sconce/trainer/device/random_state.h"
#include "sconce/trainer/device/threads.h"
#include "sconce/trainer/evaluate/evaluation.h"
#include "sconce/trainer/load/build.h"
#include "sconce/trainer/options/option_checks.h"
#include "sconce/trainer/predict/encoding.h"
#include "sconce/trainer/predict/output_file.h"

namespace sconce::internal {
namespace {

class TestSplit : public NewInputs {
 public:
  explicit TestSplit(std::shared_ptr<DataModule> data)
      : data_(AddObject("data", std::move(data))) {
    TORCH_CHECK(data_->splits().test != nullptr,
                "this kind can predict only its test samples, and has none");
  }

  std::int64_t size() const override { return data_->splits().test->size(); }

  TensorDict Gather(const BatchRequest& request) override {
    return data_->splits().test->Gather(request);
  }

 private:
  std::shared_ptr<DataModule> data_;
};

void BlameInput(std::string_view context, absl::FunctionRef<void()> work) {
  const absl::Status status = WithContext(CatchAsStatus(work), context);
  if (!status.ok())
    throw StatusError(absl::InvalidArgumentError(status.message()));
}

// For weights whose run did not store it. Data other than the training data can
// give the spec, but no preprocessing.
std::shared_ptr<const FittedData> FitAgain(const TrainedModel& trained) {
  ExperimentConfig training = trained.TrainingConfig();
  const DataConfig& kind = training.data();
  if (!trained.published().empty() &&
      (kind.HasExtension(images) || kind.HasExtension(text_table) ||
       kind.HasExtension(tokens))) {
    const PublishedFolder published = DescribePublished(trained.published());
    if (!kind.HasExtension(tokens) ||
        (!kind.GetExtension(tokens).has_vocabulary_size() &&
         published.spec.vocabulary_size > 0)) {
      TORCH_CHECK(
          published.has_head, trained.source(),
          ": has no head that classifies or writes; fine-tune it first");
      return std::make_shared<FittedData>(
          FittedData{.spec = published.spec, .published = trained.published()});
    }
  }
  // A published language model has no training data here, and needs none.
  if (const TokensConfig& ids = training.data().GetExtension(tokens);
      ids.has_vocabulary_size()) {
    return std::make_shared<FittedData>(
        DataSpec{.input_shape = {ids.context()},
                 .vocabulary_size = ids.vocabulary_size()});
  }
  DataConfig& slot = *training.mutable_data();
  if (slot.HasExtension(tokens)) slot.MutableExtension(tokens)->clear_prompt();
  if (slot.HasExtension(text)) slot.MutableExtension(text)->clear_prompt();
  std::shared_ptr<DataModule> data;
  const absl::Status built = CatchAsStatus([&] { data = BuildData(training); });
  if (!built.ok())
    CatchAsStatus([&] { data = BuildData(trained.config()); }).IgnoreError();
  const TensorFile preprocessing =
      data != nullptr ? data->Preprocessing() : TensorFile();
  if (data == nullptr || !preprocessing.tensors.empty() ||
      !preprocessing.metadata.empty()) {
    OrThrow(WithContext(
        built,
        trained.source() +
            ": has no stored preprocessing, so it needs its training data"));
  }
  return std::make_shared<FittedData>(data->spec(), preprocessing);
}

bool AnyHasName(const NewInputs& samples, std::int64_t count) {
  for (std::int64_t i = 0; i < count; ++i) {
    if (!samples.NameOf(i).empty()) return true;
  }
  return false;
}

}  // namespace

Inference::Inference(TrainedModel trained)
    : trained_(std::move(trained)), fitted_(trained_.fitted()) {
  const KeepRandomState keep_random_state;
  if (fitted_ == nullptr) fitted_ = FitAgain(trained_);
  DataSpec spec = fitted_->spec;
  spec.shows_any_token = trained_.config().data().HasExtension(tokens);
  model_ = trained_.Build(spec);
  model_->eval();
}

TensorDict Inference::Forward(const TensorDict& given) {
  const at::NoGradGuard no_grad;
  const TensorDict batch = Placed(*model_, given);
  auto* const custom = dynamic_cast<CustomPrediction*>(model_.get());
  TensorDict outputs;
  InEvaluation(*model_, trained_.config().trainer(), [&] {
    outputs =
        custom != nullptr ? custom->Predict(batch) : model_->forward(batch);
  });
  Detach(outputs);
  outputs.Transform([&](const std::string& name, const at::Tensor& output) {
    // Quantities with a large offset need their 64 bits.
    const bool is_wide = name == "prediction" && !spec().float32_targets &&
                         output.defined() &&
                         output.scalar_type() == at::kDouble;
    return is_wide ? output : model_->TensorTo(output);
  });
  AddClasses(spec(), batch, outputs);
  return outputs;
}

PredictionInputs Inference::Open(const DataConfig& data) const {
  const KeepRandomState keep_random_state;
  PredictionInputs inputs = {.config = data};
  std::shared_ptr<DataModule> whole;
  BlameInput("data", [&] {
    inputs.samples = CreateIfRegistered<NewInputs>(data, *fitted_);
  });
  inputs.is_test_split = inputs.samples == nullptr;
  if (inputs.is_test_split) {
    ExperimentConfig config = trained_.config();
    *config.mutable_data() = data;
    DataHistory history = trained_.HistoryFor(config);
    history.fitted = fitted_;
    whole = BuildData(config, history);
  }
  BlameInput("data", [&] {
    if (whole != nullptr) inputs.samples = std::make_shared<TestSplit>(whole);
    TORCH_CHECK(inputs.samples->size() > 0, "has no inputs to predict for");
    inputs.samples->Init(model_->device(), model_->dtype());
    trained_.Replay(*inputs.samples);
  });
  return inputs;
}

void Inference::Predict(
    const PredictionInputs& inputs,
    absl::FunctionRef<void(const PredictedBatch&)> take,
    const std::function<void(const std::string&)>& on_text) {
  NewInputs& samples = *inputs.samples;
  const TrainerConfig& options = trained_.config().trainer();
  const std::int64_t batch_size =
      samples.ragged() ? 1 : EvalBatchSize(inputs.config);
  const std::int64_t batches =
      LimitBatches((samples.size() + batch_size - 1) / batch_size,
                   options.limit_predict_batches(), "limit_predict_batches");
  if (batches == 0) {
    throw StatusError(absl::InvalidArgumentError(
        "trainer.limit_predict_batches: is 0, so there is nothing to predict"));
  }
  const std::int64_t total = std::min(samples.size(), batches * batch_size);
  const bool named = AnyHasName(samples, total);

  const KeepRandomState keep_random_state;
  at::manual_seed(trained_.config().seed());
  auto* const writer = on_text && samples.ragged()
                           ? dynamic_cast<GeneratesTokens*>(model_.get())
                           : nullptr;
  const absl::Cleanup stop_listening = [writer] {
    if (writer != nullptr) writer->set_token_listener(nullptr);
  };
  std::optional<ScopedThreads> threads;
  if (options.has_threads()) threads.emplace(options.threads());
  for (std::int64_t first = 0; first < total; first += batch_size) {
    PredictedBatch batch = {.first = first,
                            .size = std::min(batch_size, total - first),
                            .total = total};
    for (std::int64_t i = 0; named && i < batch.size; ++i)
      batch.names.push_back(samples.NameOf(first + i));
    if (writer != nullptr)
      writer->set_token_listener([&](const at::Tensor& so_far) {
        on_text(samples.AnswerOf(first, so_far[0]));
      });
    const auto predict = [&] { PredictBatch(samples, batch); };
    if (threads.has_value()) {
      predict();
    } else {
      threads.emplace(
          ThreadsFor(LargestOperation(predict), AvailableThreads()));
    }
    take(batch);
  }
}

void Inference::PredictBatch(NewInputs& samples, PredictedBatch& batch) {
  TensorDict tensors;
  BlameInput("data", [&] {
    tensors =
        samples.Gather({.indices = at::arange(
                            batch.first, batch.first + batch.size, at::kLong)});
  });
  BlameInput("model",
             [&] { Interpret(Forward(tensors), spec(), samples, batch); });
}

std::int64_t Inference::PredictToFile(const PredictionInputs& inputs,
                                      const std::filesystem::path& output) {
  PredictionEncoder encoder(OrThrow(FormatOf(output)));
  OrThrow(CheckSparesData(output, inputs.config));
  OrThrow(CheckSparesData(output, trained_.TrainingConfig().data()));
  OrThrow(CheckSparesRuns(output));
  FileSystem& files = LocalFileSystem();
  BlameInput(output.string(), [&] {
    TORCH_CHECK(OrThrow(files.KindOf(output)) != FileKind::kFolder,
                "is a folder");
  });
  const std::filesystem::path path = std::filesystem::absolute(output);
  OrThrow(MakeFolders(files, path.parent_path()));
  std::int64_t rows = 0;
  const auto append = [&](WritableFile& file, const PredictedBatch& batch) {
    std::string bytes;
    BlameInput(output.string(), [&] { bytes = encoder.Encode(batch); });
    OrThrow(file.Append(bytes));
    rows += batch.size;
  };
  OrThrow(WriteFileAtomically(files, path, [&](WritableFile& file) {
    return CatchAsStatus([&] {
      Predict(inputs, [&](const auto& batch) { append(file, batch); });
    });
  }));
  return rows;
}

}  // namespace sconce::internal
