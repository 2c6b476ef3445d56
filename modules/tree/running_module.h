#ifndef SCONCE_MODULES_TREE_RUNNING_MODULE_H_
#define SCONCE_MODULES_TREE_RUNNING_MODULE_H_

#include <utility>

namespace torch::nn {
class Module;
}  // namespace torch::nn

namespace sconce::internal {

// While it lives, `module` is the one that this thread runs. The dispatcher
// tells an observer of operators nothing else about their caller.
class RunningModule {
 public:
  explicit RunningModule(const torch::nn::Module* module)
      : outer_(std::exchange(Innermost(), module)) {}
  ~RunningModule() { Innermost() = outer_; }
  RunningModule(const RunningModule&) = delete;
  RunningModule& operator=(const RunningModule&) = delete;

  // Returns null outside every child.
  static const torch::nn::Module* current() { return Innermost(); }

 private:
  static const torch::nn::Module*& Innermost() {
    thread_local const torch::nn::Module* innermost = nullptr;
    return innermost;
  }

  const torch::nn::Module* outer_;
};

}  // namespace sconce::internal

#endif  // SCONCE_MODULES_TREE_RUNNING_MODULE_H_
