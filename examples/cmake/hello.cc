#include <torch/torch.h>

#include "sconce/tools/fit_main.h"

struct Net : torch::nn::Module {
  torch::Tensor forward(const torch::Tensor& x) { return out(in(x).relu()); }

  torch::nn::Linear in = register_module("in", torch::nn::Linear(2, 64));
  torch::nn::Linear out = register_module("out", torch::nn::Linear(64, 2));
};

int main(int argc, char** argv) {
  torch::manual_seed(1);
  const torch::Tensor points = torch::randn({2000, 2});
  const torch::Tensor is_far = points.norm(2, 1).gt(1.2).to(torch::kLong);
  return sconce::FitMain(argc, argv,
                         {.model = std::make_shared<Net>(),
                          .loss = torch::nn::CrossEntropyLoss(),
                          .data = {points, is_far},
                          .options = {"trainer.max_epochs=20"}});
}
