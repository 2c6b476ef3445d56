// Drives a run's folder through random commands. After each, the weights that
// it hands over score what it reported, and no held-out row was trained on.

#include <algorithm>
#include <csignal>
#include <filesystem>
#include <map>
#include <optional>
#include <stdexcept>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "sconce/base/status.h"
#include "sconce/checkpoint/any_weights.h"
#include "sconce/checkpoint/formats/weights.h"
#include "sconce/config/load.h"
#include "sconce/trainer/data/split_mix.h"
#include "sconce/trainer/testing/experiment.h"
#include "sconce/trainer/testing/table_runs.h"

namespace sconce {
namespace {

namespace fs = std::filesystem;

class RunFolderPropertyTest : public TableRunTest,
                              public testing::WithParamInterface<int> {
 public:
  RunFolderPropertyTest() {
    for (; next_row_ < 200; ++next_row_) rows_.push_back(next_row_);
    WriteRows();
  }

  void Act() {
    switch (Below(8)) {
      case 0:
        Start({});
        break;
      case 1:
        Start({AfterStep(step_ + 1 + Below(9), [&](RunHandle&) {
          interrupts_.stop_signal = SIGTERM;
        })});
        break;
      // Nothing is saved after a callback's error, as after a kill.
      case 2:
        Start({AfterStep(step_ + 1 + Below(9), [](RunHandle&) {
          throw std::runtime_error("killed");
        })});
        break;
      case 3:
        EditData();
        break;
      case 4:
        ChangeAnOption();
        break;
      case 5:
        WarmStart();
        break;
      default:
        options_["trainer.max_epochs"] = absl::StrCat(++epochs_);
        Start({});
        break;
    }
  }

  void Check() {
    const absl::StatusOr<TensorFile> converted = ReadAnyWeights(root / Run());
    if (absl::IsNotFound(converted.status())) return;
    ASSERT_OK(converted);
    ASSERT_OK(WriteWeights(*converted, root / "converted.pt"));
    ExperimentConfig config;
    ASSERT_OK(LoadConfig({.files = {root / Run() / "config.txtpb"}}, &config));
    const Metrics test = OrThrow(Engine().Test(config, {root / Run()})).metrics;
    const Metrics val =
        OrThrow(Engine().Validate(config, {root / Run()})).metrics;
    EXPECT_EQ(test.at("test/seen"), 0);
    EXPECT_EQ(val.at("val/seen"), 0);

    const std::string inputs = "a,b\n0.1,0.2\n-3,1\n";
    std::vector<fs::path> copies = {root / "converted.pt"};
    if (fs::exists(root / Run() / "model.safetensors"))
      copies.push_back(root / Run() / "model.safetensors");
    for (const fs::path& copy : copies) {
      EXPECT_EQ(OrThrow(Engine().Test(config, {root / Run(), copy})).metrics,
                test);
      EXPECT_EQ(Predict(Run(), inputs, copy), Predict(Run(), inputs));
    }

    const std::int64_t step = std::stoll(converted->metadata.at("step"));
    const bool has_its_data = rows_ == rows_of_run_;
    for (const Metrics& line : ReadMetricLines(root / Run())) {
      if (!line.contains("val/loss")) continue;
      EXPECT_EQ(line.at("val/seen"), 0);
      // Data that is reloaded has had other validation samples before.
      if (line.at("step") == step && has_its_data && !Reloads())
        EXPECT_EQ(line.at("val/loss"), val.at("val/loss"));
    }
    if (!summary_.has_value()) return;
    EXPECT_EQ(summary_->result_step, step);
    if (summary_->signal != 0) return;
    EXPECT_EQ(summary_->metrics.at("test/seen"), 0);
    if (has_its_data)
      EXPECT_EQ(summary_->metrics.at("test/loss"), test.at("test/loss"));
  }

 private:
  int Below(int count) { return static_cast<int>(random_.Below(count)); }
  std::string Run() const { return absl::StrCat("run", runs_); }
  bool Reloads() const { return GetParam() % 3 == 0; }

  void WriteRows() {
    WriteTestFile(data, CsvOf("a,b,y", 0, std::ssize(rows_), [&](int i) {
                    return absl::StrCat(Noise(rows_[i]), ",",
                                        Noise(rows_[i], 1), ",", rows_[i]);
                  }));
  }

  void Start(std::vector<std::shared_ptr<Callback>> callbacks) {
    Overrides overrides = {"model=witness", "schedule=cosine",
                           "checkpoint.min_val_samples=5"};
    if (Reloads())
      overrides.emplace_back("trainer.reload_dataloaders_every_n_epochs=1");
    if (GetParam() % 4 == 1)
      overrides.emplace_back("trainer.callbacks=[{swa { start_epoch: 2 }}]");
    for (const auto& [path, value] : options_)
      overrides.push_back(absl::StrCat(path, "=", value));
    interrupts_.stop_signal = 0;
    const bool has_state = !CheckpointNames(root / Run()).empty();
    auto trainer =
        Trainer::Create(Config(overrides), {.run_dir = root / Run(),
                                            .callbacks = std::move(callbacks),
                                            .interrupts = &interrupts_,
                                            .out = nullptr});
    if (has_state && rows_ != rows_of_run_ && !Reloads()) {
      EXPECT_THAT(trainer, FailsWith(testing::HasSubstr("model.weights=")));
      return;
    }
    ASSERT_OK(trainer);
    if ((*trainer)->model() != nullptr) rows_of_run_ = rows_;
    const absl::StatusOr<RunSummary> summary = (*trainer)->Fit();
    summary_.reset();
    if (!summary.ok()) {
      EXPECT_THAT(summary, FailsWith(testing::HasSubstr("killed")));
      return;
    }
    summary_ = *summary;
    step_ = summary->step;
  }

  // Adds rows, takes some away, and moves others.
  void EditData() {
    for (int i = Below(12); i > 0; --i)
      rows_.erase(rows_.begin() + Below(std::ssize(rows_)));
    for (int i = 1 + Below(30); i > 0; --i)
      rows_.insert(rows_.begin() + Below(std::ssize(rows_)), next_row_++);
    if (Below(2) == 0) std::ranges::reverse(rows_);
    WriteRows();
  }

  void ChangeAnOption() {
    if (Below(2) == 0) {
      options_["checkpoint.top_k"] = absl::StrCat(Below(4) - 1);
    } else {
      options_["checkpoint.every_n_steps"] = absl::StrCat(1 + Below(7));
    }
  }

  void WarmStart() {
    if (CheckpointNames(root / Run()).empty()) return;
    options_ = {{"model.weights", root / Run()},
                {"seed", absl::StrCat(Below(100))},
                {"data.test_fraction", Below(2) == 0 ? "0.15" : "0.3"},
                {"data.refit_preprocessing", Below(3) == 0 ? "true" : "false"},
                {"trainer.max_epochs", absl::StrCat(epochs_ = 2)}};
    ++runs_;
    step_ = 0;
    Start({});
  }

  internal::SplitMix random_{static_cast<std::uint64_t>(GetParam()), 0};
  Interrupts interrupts_;
  int next_row_ = 0;
  std::vector<int> rows_;
  std::vector<int> rows_of_run_;
  int runs_ = 0;
  int epochs_ = 2;
  std::map<std::string, std::string> options_ = {{"trainer.max_epochs", "2"}};
  std::int64_t step_ = 0;
  // Nothing if the last start was killed.
  std::optional<RunSummary> summary_;
};

TEST_P(RunFolderPropertyTest, HandsOverWhatItReportedAndHoldsOutNoTrainedRow) {
  for (int i = 0; i < 20 && !HasFailure(); ++i) {
    SCOPED_TRACE(i);
    Act();
    Check();
  }
}

INSTANTIATE_TEST_SUITE_P(Seeds, RunFolderPropertyTest, testing::Range(0, 12));

}  // namespace
}  // namespace sconce
