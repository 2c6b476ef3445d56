#include "sconce/trainer/testing/table_runs.h"

#include "absl/strings/str_cat.h"
#include "sconce/base/status.h"
#include "sconce/config/load.h"
#include "sconce/modules/regressor.h"
#include "sconce/registry/registry.h"
#include "sconce/trainer/data/split_mix.h"
#include "sconce/trainer/testing/experiment.h"
#include "sconce/trainer/testing/table_runs.pb.h"

namespace sconce {
namespace {

class Witness : public Regressor {
 public:
  using Config = test::WitnessConfig;

  Witness(const Config& /*config*/, const DataSpec& data)
      : Regressor(data),
        linear_(
            register_module("linear", torch::nn::Linear(data.input_size(), 1))),
        seen_(register_buffer("seen", at::zeros({4096}))) {}

  at::Tensor Standardized(const at::Tensor& input) override {
    return linear_(input);
  }

  Loss ComputeLoss(const TensorDict& batch,
                   const TensorDict& outputs) override {
    if (is_training()) seen_.index_fill_(0, RowsOf(batch), 1);
    return Regressor::ComputeLoss(batch, outputs);
  }

  TensorDict ComputeMetrics(const TensorDict& batch,
                            const TensorDict& /*outputs*/) override {
    return {{"seen", seen_.index_select(0, RowsOf(batch)).mean()}};
  }

 private:
  static at::Tensor RowsOf(const TensorDict& batch) {
    return batch.at("target").flatten().to(at::kLong);
  }

  torch::nn::Linear linear_;
  at::Tensor seen_;
};

SCONCE_REGISTER(Model, Witness);

}  // namespace

std::string CsvOf(const std::string& header, int begin, int end,
                  const std::function<std::string(int)>& row) {
  std::string text = header + "\n";
  for (int i = begin; i < end; ++i) absl::StrAppend(&text, row(i), "\n");
  return text;
}

double Noise(int row, int column) {
  return internal::SplitMix(row, column).Between(-1, 1);
}

ExperimentConfig TableRunTest::Config(const Overrides& overrides) const {
  const std::string text = absl::StrCat(R"(
    seed: 1
    model { [sconce.mlp] { hidden: [16] } }
    optimizer { [sconce.adam] { lr: 0.03 } }
    trainer { max_epochs: 8  logger: JSONL }
    data { [sconce.table] { target: "y"  path: ")",
                                        data.string(), R"(" } })");
  ExperimentConfig config;
  OrThrow(
      LoadConfig({.texts = {{"test", text}}, .overrides = overrides}, &config));
  return config;
}

absl::StatusOr<RunSummary> TableRunTest::Fit(const std::string& run,
                                             const Overrides& overrides) const {
  return FitQuietly(Config(overrides), {.run_dir = root / run});
}

std::string TableRunTest::Predict(const std::string& run,
                                  const std::string& inputs,
                                  const std::string& checkpoint) const {
  WriteTestFile(root / "new.csv", inputs);
  ExperimentConfig config;
  OrThrow(
      LoadConfig({.files = {root / run / "config.txtpb"},
                  .overrides = {"data.path=" + (root / "new.csv").string()}},
                 &config));
  OrThrow(Engine().Predict(config, {root / run, checkpoint},
                           {.file = root / "predicted.csv"}));
  return ReadTestFile(root / "predicted.csv");
}

}  // namespace sconce
