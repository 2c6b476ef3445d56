#ifndef SCONCE_MODULES_LAYERS_SEQUENTIAL_H_
#define SCONCE_MODULES_LAYERS_SEQUENTIAL_H_

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "sconce/modules/layer.h"

namespace sconce {

// Runs its children in order. Unlike torch::nn::Sequential it nests, and its
// children can be tapped and replaced.
class Sequential : public Layer {
 public:
  // Each argument is a holder of, or shared_ptr to, a module from one tensor to
  // one tensor. They are named "0", "1" and so on, as in Python.
  template <typename... Modules>
  explicit Sequential(const Modules&... modules) {
    (Append(modules), ...);
  }

  template <typename Holder>
  void Append(const Holder& module) {
    Append(std::to_string(calls_.size()), module);
  }

  template <typename Holder>
  void Append(const std::string& name, const Holder& module) {
    calls_.emplace_back(AddChild(name, module));
    slots_.push_back(records().slots.at(name));
  }

  at::Tensor forward(const at::Tensor& input) override;

 private:
  std::vector<std::function<at::Tensor(const at::Tensor&)>> calls_;
  std::vector<std::shared_ptr<const internal::ChildSlot>> slots_;
};

}  // namespace sconce

#endif  // SCONCE_MODULES_LAYERS_SEQUENTIAL_H_
