// The model of docs/tutorial.md.

#include "sconce/examples/manual/net.pb.h"
#include "sconce/modules/model.h"
#include "sconce/registry/registry.h"

using sconce::TensorDict;

class Net : public sconce::Model {
 public:
  using Config = acme::NetConfig;

  Net(const Config& config, const sconce::DataSpec& data) {
    using torch::nn::Linear;
    hidden_ = AddChild("hidden", Linear(data.input_size(), config.width()));
    head_ = AddChild("head", Linear(config.width(), data.num_classes));
  }

  TensorDict forward(const TensorDict& batch) override {
    return {{"logits", head_(hidden_(batch.at("input").flatten(1)).relu())}};
  }

  sconce::Loss ComputeLoss(const TensorDict& batch,
                           const TensorDict& outputs) override {
    const at::Tensor& logits = outputs.at("logits");
    return {.value = at::cross_entropy_loss(logits, batch.at("target"))};
  }

 private:
  sconce::Child<torch::nn::LinearImpl> hidden_, head_;
};

SCONCE_REGISTER(sconce::Model, Net);
