#ifndef SCONCE_MODULES_LAYER_H_
#define SCONCE_MODULES_LAYER_H_

#include <cstdint>

#include "sconce/modules/module.h"

namespace sconce {

// The widths, in features or channels, that a parent asks of a layer. 0 leaves
// the choice to the layer's config.
struct LayerSizes {
  std::int64_t inputs = 0;
  std::int64_t outputs = 0;
};

// A module from one tensor to one tensor. Register one with
// SCONCE_REGISTER(sconce::Layer, ...), for a config that extends ModuleConfig.
class Layer : public Module {
 public:
  using Context = LayerSizes;

  virtual at::Tensor forward(const at::Tensor& input) = 0;
};

}  // namespace sconce

#endif  // SCONCE_MODULES_LAYER_H_
