// Follows values, and the memory that they share, through a graph.

#ifndef SCONCE_MODULES_EXPORTED_ANALYZE_H_
#define SCONCE_MODULES_EXPORTED_ANALYZE_H_

#include <cstdint>
#include <span>
#include <vector>

#include "sconce/modules/exported/graph.h"

namespace sconce::internal::exported {

// Fills in what graph.h says that it does, and turns each `view` that may as
// well copy into a `reshape`. Inner graphs must have been analyzed.
void Analyze(Graph& graph);

enum class Flow : std::uint8_t { kValues, kGradients };

// Says for each input of `graph` whether its values can reach one of `outputs`,
// or whether their gradients surely reach it.
std::vector<bool> InputsBehind(const Graph& graph,
                               std::span<const Argument> outputs, Flow flow);

}  // namespace sconce::internal::exported

#endif  // SCONCE_MODULES_EXPORTED_ANALYZE_H_
