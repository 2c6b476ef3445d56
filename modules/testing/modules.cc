#include "sconce/modules/testing/modules.h"

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "sconce/config/load.h"
#include "sconce/config/slot.h"
#include "sconce/modules/build.h"
#include "sconce/modules/find.h"
#include "sconce/modules/scheduled_value.h"

namespace sconce::test {

Grid::Grid(const GridConfig& config)
    : Configurable(config),
      cells(register_parameter("cells",
                               at::full({1}, config.fill(), at::kFloat))) {}

at::Tensor Grid::forward(const at::Tensor& input) {
  return input * cells.sum();
}

void Grid::UpdateStep(std::int64_t epoch, std::int64_t global_step,
                      bool on_load_weights) {
  const auto size = static_cast<std::int64_t>(
      ValueAt(config().size(), epoch, global_step, 1));
  if (size > cells.numel()) {
    cells.set_data(
        at::constant_pad_nd(cells.detach(), {0, size - cells.numel()}));
  }
  last_update =
      absl::StrCat(epoch, "/", global_step, on_load_weights ? " load" : "");
  sum_at_update = cells.sum().item<double>();
}

SCONCE_REGISTER(Layer, Grid);

Chain::Chain(const ChainConfig& config, const LayerSizes& sizes) {
  for (const ModuleConfig& layer : config.layers()) {
    Append(OrThrow(BuildModule<Layer>(layer, sizes)));
  }
  if (HasSlotChoice(config.teacher())) {
    AddNonModule("teacher",
                 OrThrow(BuildModule<Layer>(config.teacher(), sizes)));
  }
}

SCONCE_REGISTER(Layer, Chain);

absl::StatusOr<std::shared_ptr<Layer>> TryBuild(std::string_view text,
                                                LayerSizes sizes) {
  ABSL_ASSIGN_OR_RETURN(const ModuleConfig config,
                        ParseConfig<ModuleConfig>(text));
  return BuildModule<Layer>(config, sizes);
}

std::shared_ptr<Layer> Build(std::string_view text, LayerSizes sizes) {
  return OrThrow(TryBuild(text, sizes));
}

torch::nn::Module& ModuleAt(torch::nn::Module& root, std::string_view path) {
  return *OrThrow(FindModule(root, path));
}

Grid& GridAt(torch::nn::Module& root, std::string_view path) {
  return dynamic_cast<Grid&>(ModuleAt(root, path));
}

::testing::AssertionResult SameState(const torch::nn::Module& a,
                                     const torch::nn::Module& b) {
  const TensorDict left = StateDict(a);
  const TensorDict right = StateDict(b);
  if (left.names() != right.names()) {
    return ::testing::AssertionFailure()
           << absl::StrJoin(left.names(), ", ") << " against "
           << absl::StrJoin(right.names(), ", ");
  }
  for (const auto& [name, tensor] : left) {
    if (!tensor.equal(right.at(name)))
      return ::testing::AssertionFailure() << name << " differs";
  }
  return ::testing::AssertionSuccess();
}

}  // namespace sconce::test
