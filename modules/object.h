#ifndef SCONCE_MODULES_OBJECT_H_
#define SCONCE_MODULES_OBJECT_H_

#include <ATen/core/Tensor.h>

#include <string>
#include <utility>

#include "sconce/modules/logger.h"
#include "sconce/modules/updateable.h"

namespace sconce {

class StateRegistry;

// A part without parameters that is updated by step and knows its device: a
// sampler, a renderer, a simulator. Add Configurable to give it a config.
class Object : public Updateable {
 public:
  // Places this object and those that it holds. `dtype` must be floating.
  // Only the root's Init runs; a part that must react overrides OnInit.
  virtual void Init(at::Device device, at::ScalarType dtype);

  // As last given to Init; before that, the CPU and float32.
  virtual at::Device device() const { return device_; }
  virtual at::ScalarType dtype() const { return dtype_; }

  // Moves `tensor` to device(). A floating one is cast to dtype() and a complex
  // one stays complex; the rest keep their type.
  at::Tensor TensorTo(const at::Tensor& tensor) const;

  // Names what a checkpoint must keep beyond parameters and buffers. Called
  // afresh for each save and load.
  virtual void DeclareState(StateRegistry& /*state*/) {}

  const Logger& logger() const { return logger_; }
  void set_log_namespace(std::string name) {
    logger_ = Logger(std::move(name));
  }

 protected:
  // Called by Init, children first: the place to move tensors that are neither
  // parameters nor buffers.
  virtual void OnInit() {}

 private:
  at::Device device_ = at::kCPU;
  at::ScalarType dtype_ = at::kFloat;
  Logger logger_;
};

}  // namespace sconce

#endif  // SCONCE_MODULES_OBJECT_H_
