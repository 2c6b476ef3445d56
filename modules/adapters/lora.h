// Low-rank adaptation (Hu and others, 2021), with PEFT's names and first
// values.

#ifndef SCONCE_MODULES_ADAPTERS_LORA_H_
#define SCONCE_MODULES_ADAPTERS_LORA_H_

#include <torch/nn/module.h>

#include <memory>
#include <string>
#include <vector>

#include "sconce/modules/module.h"
#include "sconce/modules/module.pb.h"

namespace sconce::internal {

// It is the child "lora" of the layer that it adapts.
class Lora : public Module {
 public:
  // `weight` is that layer's.
  Lora(const LoraConfig& config, const at::Tensor& weight, bool inputs_first);

  at::Tensor forward(const at::Tensor& x);

  // Returns what to add to the layer's weight to do without the adapter.
  at::Tensor Delta() const;

  // They are [rank, inputs] and [outputs, rank].
  const at::Tensor& a() const { return a_; }
  const at::Tensor& b() const { return b_; }
  double scale() const { return scale_; }
  bool inputs_first() const { return inputs_first_; }
  bool has_run() const { return has_run_; }

 private:
  at::Tensor a_;
  at::Tensor b_;
  double scale_;
  double dropout_;
  bool inputs_first_;
  bool has_run_ = false;
};

// Freezes `model`, and adapts the layers that `config` names. `source` says
// where its weights came from. Errors are thrown.
void AddLora(torch::nn::Module& model, const LoraConfig& config,
             const std::string& source);

// Returns each adapter, with the path of its layer.
std::vector<std::pair<std::string, const Lora*>> LorasOf(
    torch::nn::Module& model);

// Throws if a pass has left out an adapter, because its layer was called past
// its Child.
void CheckLorasHaveRun(torch::nn::Module& model);

}  // namespace sconce::internal

#endif  // SCONCE_MODULES_ADAPTERS_LORA_H_
