// What this package's tests share.

#ifndef SCONCE_MODULES_TESTING_MODULES_H_
#define SCONCE_MODULES_TESTING_MODULES_H_

#include <torch/nn/module.h>

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "sconce/base/testing/helpers.h"  // IWYU pragma: export
#include "sconce/modules/configurable.h"
#include "sconce/modules/layer.h"
#include "sconce/modules/layers/sequential.h"
#include "sconce/modules/testing/modules.pb.h"  // IWYU pragma: export

namespace sconce::test {

// A coarse-to-fine grid: "cells" grows to the scheduled size and never shrinks.
// It multiplies its input by their sum.
class Grid : public Layer, public Configurable<GridConfig> {
 public:
  explicit Grid(const GridConfig& config);

  at::Tensor forward(const at::Tensor& input) override;
  void UpdateStep(std::int64_t epoch, std::int64_t global_step,
                  bool on_load_weights) override;

  at::Tensor cells;
  // The last UpdateStep, as "EPOCH/STEP", with " load" after a replay.
  std::string last_update;
  // The sum of the cells at that time.
  double sum_at_update = 0;
};

// Runs its configured layers in order, and may hold the non-module "teacher".
class Chain : public Sequential {
 public:
  using Config = ChainConfig;
  Chain(const ChainConfig& config, const LayerSizes& sizes);
};

// Builds a ModuleConfig given as text.
absl::StatusOr<std::shared_ptr<Layer>> TryBuild(std::string_view text,
                                                LayerSizes sizes = {});
std::shared_ptr<Layer> Build(std::string_view text, LayerSizes sizes = {});

// These throw if there is no such module.
torch::nn::Module& ModuleAt(torch::nn::Module& root, std::string_view path);
Grid& GridAt(torch::nn::Module& root, std::string_view path);

// Whether the names, shapes and values of all parameters and buffers agree.
::testing::AssertionResult SameState(const torch::nn::Module& a,
                                     const torch::nn::Module& b);

// Matches a function that throws with `text` in its message.
inline auto ThrowsWith(const std::string& text) {
  return ::testing::ThrowsMessage<std::exception>(::testing::HasSubstr(text));
}

}  // namespace sconce::test

#endif  // SCONCE_MODULES_TESTING_MODULES_H_
