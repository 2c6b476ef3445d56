#ifndef SCONCE_MODULES_MODULE_H_
#define SCONCE_MODULES_MODULE_H_

#include <torch/nn/module.h>

#include <memory>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "sconce/modules/child.h"
#include "sconce/modules/object.h"
#include "sconce/modules/tree/module_records.h"

namespace sconce {

// A torch::nn::Module that is an Object too, and whose children can be tapped
// and replaced.
class Module : public torch::nn::Module,
               public Object,
               public internal::RecordKeeper {
 public:
  // Moves every parameter and buffer but meta ones, here and in non-modules;
  // casts the floating ones; keeps ties. Then logs a warning for parameters,
  // and one for buffers, left on another device.
  void Init(at::Device device, at::ScalarType dtype) override;

  // The first parameter's device, and the first floating parameter's type; meta
  // ones do not count. Without such a parameter they are as Object says.
  at::Device device() const override;
  at::ScalarType dtype() const override;

  // Registers a child, and returns the holder through which to call it.
  template <typename T>
  // NOLINTNEXTLINE(performance-unnecessary-value-param): it is moved.
  Child<T> AddChild(std::string name, std::shared_ptr<T> child) {
    return Child<T>(AddSlot({
        .name = std::move(name),
        .module = std::move(child),
        .cast = [](torch::nn::Module& module) -> void* {
          return dynamic_cast<T*>(&module);
        },
        .maps_tensor = internal::MapsTensor<T>,
    }));
  }
  template <typename T>
  Child<T> AddChild(std::string name, const torch::nn::ModuleHolder<T>& child) {
    return AddChild(std::move(name), child.ptr());
  }

  // Holds a module that stays out of this one's parameters, state, step updates
  // and train or eval mode: a frozen teacher. Only Init reaches it.
  template <typename T>
  std::shared_ptr<T> AddNonModule(const std::string& name,
                                  std::shared_ptr<T> module) {
    HoldNonModule(name, module);
    return module;
  }

  // Null for an unknown name.
  std::shared_ptr<torch::nn::Module> non_module(std::string_view name) const;

  // Returns `function` with results that can be tapped, under this module's
  // path and `name`.
  template <typename Function>
  auto Wrap(const std::string& name, Function function) {
    return PassThrough(AddTapPoint(name), std::move(function));
  }

  // Override it to offer options to surgery. A later call for an option must
  // wholly supersede an earlier one. For an option that it lacks, return this
  // default's NotFound.
  virtual absl::Status SetOwnOption(std::string_view option,
                                    const std::vector<double>& values);

 private:
  std::shared_ptr<internal::ChildSlot> AddSlot(internal::ChildSlot slot);
  std::shared_ptr<TapPoint> AddTapPoint(const std::string& name);
  void HoldNonModule(const std::string& name,
                     std::shared_ptr<torch::nn::Module> module);
};

}  // namespace sconce

#endif  // SCONCE_MODULES_MODULE_H_
