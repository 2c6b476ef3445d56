#include <gtest/gtest.h>

#include <string>

#include "sconce/base/status.h"
#include "sconce/base/testing/helpers.h"
#include "sconce/config/load.h"
#include "sconce/trainer/trainer.h"

namespace sconce {
namespace {

double DistanceAfter(const std::string& epochs) {
  ExperimentConfig config;
  OrThrow(LoadConfig({.files = {"examples/gan/gan.txtpb"},
                      .overrides = {"trainer.max_epochs=" + epochs}},
                     &config));
  const auto trainer = OrThrow(
      Trainer::Create(config, {.run_dir = NewTestFolder(), .out = nullptr}));
  return OrThrow(trainer->Fit()).metrics.at("test/distance");
}

TEST(GanTest, ItsSamplesComeCloseToTheDigits) {
  EXPECT_GT(DistanceAfter("0"), 2);
  EXPECT_LT(DistanceAfter("60"), 0.3);
}

}  // namespace
}  // namespace sconce
