// Data of one's own, for training and for prediction.

#include <cstdint>
#include <memory>

#include "sconce/base/status.h"
#include "sconce/checkpoint/formats/weights.h"
#include "sconce/examples/manual/points.pb.h"
#include "sconce/registry/registry.h"
#include "sconce/trainer/data/data_module.h"
#include "sconce/trainer/data/new_inputs.h"
#include "sconce/trainer/data/tensor_dataset.h"

namespace {

using sconce::OrThrow;
using sconce::TensorDict;

TensorDict Read(const acme::PointsConfig& config) {
  return OrThrow(sconce::ReadWeights(config.path())).tensors;
}

class Points : public sconce::DataModule {
 public:
  using Config = acme::PointsConfig;

  Points(const Config& config, const sconce::SplitPlan& plan)
      : DataModule({.input_shape = {2}, .num_classes = 2},
                   OrThrow(sconce::SplitDataset(plan, Samples(config)))) {}

 private:
  static std::shared_ptr<sconce::Dataset> Samples(const Config& config) {
    const TensorDict file = Read(config);
    return std::make_shared<sconce::TensorDataset>(TensorDict{
        {"input", file.at("points")}, {"target", file.at("classes")}});
  }
};

SCONCE_REGISTER(sconce::DataModule, Points);

// The same kind of file for `predict`, which needs no classes.
class NewPoints : public sconce::NewInputs {
 public:
  using Config = acme::PointsConfig;

  explicit NewPoints(const Config& config)
      : points_(Read(config).at("points")) {}

  std::int64_t size() const override { return points_.size(0); }

  TensorDict Gather(const sconce::BatchRequest& request) override {
    return {{"input", points_.index_select(0, request.indices)}};
  }

 private:
  at::Tensor points_;
};

SCONCE_REGISTER(sconce::NewInputs, NewPoints);

}  // namespace
