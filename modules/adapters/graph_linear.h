#ifndef SCONCE_MODULES_ADAPTERS_GRAPH_LINEAR_H_
#define SCONCE_MODULES_ADAPTERS_GRAPH_LINEAR_H_

#include "sconce/modules/module.h"

namespace sconce::internal {

// A linear layer that no Child calls, since an exported graph multiplies by its
// "weight".
struct GraphLinear : Module {
  // Whether the weight is [inputs, outputs].
  bool inputs_first = false;
  // It is as in ChildSlot.
  TensorFunction adapter;
};

}  // namespace sconce::internal

#endif  // SCONCE_MODULES_ADAPTERS_GRAPH_LINEAR_H_
