// Describes a training run in plain LibTorch terms, with no proto and no base
// class. fit.h and sconce/tools/fit_main.h train it.

#ifndef SCONCE_TRAINER_EXPERIMENT_H_
#define SCONCE_TRAINER_EXPERIMENT_H_

#include <torch/data/example.h>
#include <torch/nn/module.h>
#include <torch/nn/pimpl.h>

#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <string>
#include <type_traits>
#include <utility>
#include <vector>

namespace sconce {

// Takes a shared_ptr to, or a holder of, any module whose `forward` maps one
// tensor to one.
struct PlainModule {
  PlainModule() = default;
  template <typename T>
  // NOLINTNEXTLINE(google-explicit-constructor): it stands for its argument.
  PlainModule(const std::shared_ptr<T>& given)
      : module(given), forward([given](const at::Tensor& input) -> at::Tensor {
          return given->forward(input);
        }) {}
  template <typename T>
  // NOLINTNEXTLINE(google-explicit-constructor): it stands for its argument.
  PlainModule(const torch::nn::ModuleHolder<T>& holder)
      : PlainModule(holder.ptr()) {}

  std::shared_ptr<torch::nn::Module> module;
  std::function<at::Tensor(const at::Tensor&)> forward;
};

// Takes a function from a batch's output and target to their mean loss or
// score, or a module such as torch::nn::CrossEntropyLoss.
struct BatchMean {
  BatchMean() = default;
  template <typename Function>
    requires(
        torch::detail::is_module_holder<Function>::value ||
        std::is_invocable_r_v<at::Tensor, Function&, at::Tensor, at::Tensor>)
  // NOLINTNEXTLINE(google-explicit-constructor): it stands for its argument.
  BatchMean(Function function) {
    if constexpr (torch::detail::is_module_holder<Function>::value)
      module = function.ptr();
    compute = [function](const at::Tensor& output,
                         const at::Tensor& target) mutable -> at::Tensor {
      return function(output, target);
    };
  }

  std::function<at::Tensor(const at::Tensor&, const at::Tensor&)> compute;
  // It is null for a function.
  std::shared_ptr<torch::nn::Module> module;
};

// Takes inputs and targets with a sample in each row, or a torch::data::Dataset
// of Examples that knows its size, with or without the transform Stack.
struct Samples {
  using Batch = torch::data::Example<>;

  Samples() = default;
  Samples(at::Tensor inputs, at::Tensor targets)
      : whole(std::move(inputs), std::move(targets)) {}
  template <typename Dataset>
    requires requires(Dataset dataset, at::ArrayRef<std::size_t> indices) {
      dataset.get_batch(indices);
    }
  // NOLINTNEXTLINE(google-explicit-constructor): it stands for its argument.
  Samples(Dataset dataset) : size(dataset.size().value_or(0)) {
    get_batch = [shared = std::make_shared<Dataset>(std::move(dataset))](
                    at::ArrayRef<std::size_t> indices) {
      return Stacked(shared->get_batch(indices));
    };
  }

  bool empty() const { return !whole.data.defined() && !get_batch; }

  // Either the first is set, or the other two are.
  Batch whole;
  std::size_t size = 0;
  std::function<Batch(at::ArrayRef<std::size_t>)> get_batch;

 private:
  static Batch Stacked(Batch batch) { return batch; }
  static Batch Stacked(const std::vector<Batch>& samples);
};

struct Experiment {
  // It is trained in place, and then holds the run's result.
  PlainModule model;
  BatchMean loss;
  // What `val` and `test` leave empty is held out of these.
  Samples data;
  Samples val;
  Samples test;
  // These are measured in validation and testing. For classes, "accuracy" is
  // too.
  std::map<std::string, BatchMean> metrics;
  // These change the config, as `train`'s overrides do:
  // "trainer.max_epochs=10".
  std::vector<std::string> options;
};

}  // namespace sconce

#endif  // SCONCE_TRAINER_EXPERIMENT_H_
