#ifndef SCONCE_MODULES_EXPORTED_INTERPRETER_H_
#define SCONCE_MODULES_EXPORTED_INTERPRETER_H_

#include <vector>

#include "sconce/modules/exported/graph.h"

namespace sconce::internal::exported {

// Where a graph runs, whatever it names itself.
struct Placement {
  at::Device device = at::kCPU;
  // The floating type of the weights as they were exported, and now.
  at::ScalarType exported_dtype = at::kFloat;
  at::ScalarType dtype = at::kFloat;
};

// Calls each operator through LibTorch's dispatcher, so that autograd, autocast
// and the fast kernels apply. It takes one value for each of the graph's
// inputs.
std::vector<c10::IValue> RunGraph(const Graph& graph,
                                  std::vector<c10::IValue> inputs,
                                  const Placement& placement);

}  // namespace sconce::internal::exported

#endif  // SCONCE_MODULES_EXPORTED_INTERPRETER_H_
