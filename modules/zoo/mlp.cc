#include <memory>

#include "sconce/modules/classifier.h"
#include "sconce/modules/layers/dense_stack.h"
#include "sconce/modules/regressor.h"
#include "sconce/modules/zoo/mlp.pb.h"
#include "sconce/modules/zoo/sizes.h"
#include "sconce/registry/registry.h"

namespace sconce {
namespace {

std::int64_t InputWidth(const MlpConfig& config, const DataSpec& data) {
  if (!config.has_in_features()) return data.input_size();
  TORCH_CHECK(
      data.input_shape.empty() || config.in_features() == data.input_size(),
      "in_features is ", config.in_features(), ", but the data's samples have ",
      data.input_size(), " values");
  return config.in_features();
}

std::shared_ptr<DenseStack> Layers(const MlpConfig& config,
                                   const DataSpec& data) {
  ExpectNumbers(data);
  WarnOfUnreadInputs(data);
  return std::make_shared<DenseStack>(
      LayerSizes{InputWidth(config, data),
                 OutputCount(config.num_classes(), data)},
      config.hidden(), config.dropout());
}

class MlpRegressor : public Regressor {
 public:
  MlpRegressor(const MlpConfig& config, const DataSpec& data)
      : Regressor(data), layers_(AddChild("layers", Layers(config, data))) {}

  at::Tensor Standardized(const at::Tensor& input) override {
    return layers_(input);
  }

 private:
  Child<DenseStack> layers_;
};

class Mlp : public Classifier {
 public:
  using Config = MlpConfig;

  static std::shared_ptr<Model> Create(const Config& config,
                                       const DataSpec& data) {
    if (data.target_names.empty()) return std::make_shared<Mlp>(config, data);
    return std::make_shared<MlpRegressor>(config, data);
  }

  Mlp(const Config& config, const DataSpec& data)
      : layers_(AddChild("layers", Layers(config, data))) {}

  at::Tensor Logits(const at::Tensor& input) override { return layers_(input); }

 private:
  Child<DenseStack> layers_;
};
SCONCE_REGISTER(Model, Mlp);

}  // namespace
}  // namespace sconce
