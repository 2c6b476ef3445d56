#include <gtest/gtest.h>

#include <filesystem>
#include <string>
#include <vector>

#include "sconce/base/status.h"
#include "sconce/base/testing/helpers.h"
#include "sconce/config/load.h"
#include "sconce/trainer/trainer.h"

namespace sconce {
namespace {

double ErrorAfter(const std::string& file, const std::filesystem::path& run_dir,
                  const std::vector<std::string>& overrides) {
  ExperimentConfig config;
  OrThrow(LoadConfig(
      {.files = {"examples/pinn/" + file}, .overrides = overrides}, &config));
  const auto trainer =
      OrThrow(Trainer::Create(config, {.run_dir = run_dir, .out = nullptr}));
  return OrThrow(trainer->Fit()).metrics.at("test/error");
}

TEST(PinnTest, LbfgsRefinesWhatAdamFound) {
  const std::filesystem::path first = NewTestFolder();
  const double rough = ErrorAfter("adam.txtpb", first, {});
  const double refined = ErrorAfter("lbfgs.txtpb", NewTestFolder(),
                                    {"model.weights=" + first.string()});
  EXPECT_LT(rough, 0.05);
  EXPECT_LT(refined, rough / 10);
  EXPECT_LT(refined, 1e-3);
}

}  // namespace
}  // namespace sconce
