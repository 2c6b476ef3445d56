// Runs on data files that a test writes.

#ifndef SCONCE_TRAINER_TESTING_TABLE_RUNS_H_
#define SCONCE_TRAINER_TESTING_TABLE_RUNS_H_

#include <filesystem>
#include <functional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "sconce/base/testing/helpers.h"
#include "sconce/trainer/engine.h"

namespace sconce {

// A header, and a line for each number from `begin` up to `end`.
std::string CsvOf(const std::string& header, int begin, int end,
                  const std::function<std::string(int)>& row);

// From -1 to 1, and different for each pair of arguments.
double Noise(int row, int column = 0);

// An MLP on the table in `data`, whose target is "y".
class TableRunTest : public testing::Test {
 public:
  using Overrides = std::vector<std::string>;

  ExperimentConfig Config(const Overrides& overrides = {}) const;
  // `run` is a folder in `root`.
  absl::StatusOr<RunSummary> Fit(const std::string& run,
                                 const Overrides& overrides = {}) const;
  // What the run predicts for `inputs`, which is a file's text.
  std::string Predict(const std::string& run, const std::string& inputs,
                      const std::string& checkpoint = "best") const;
  // The override that starts from the run's weights.
  std::string From(const std::string& run) const {
    return "model.weights=" + (root / run).string();
  }

  const std::filesystem::path root = NewTestFolder();
  const std::filesystem::path data = root / "data.csv";
};

}  // namespace sconce

#endif  // SCONCE_TRAINER_TESTING_TABLE_RUNS_H_
