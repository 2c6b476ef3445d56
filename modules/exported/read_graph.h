#ifndef SCONCE_MODULES_EXPORTED_READ_GRAPH_H_
#define SCONCE_MODULES_EXPORTED_READ_GRAPH_H_

#include <nlohmann/json_fwd.hpp>

#include "sconce/modules/exported/graph.h"

namespace sconce::internal::exported {

// Reads and analyzes a graph. It throws, and names all operators that are
// unknown or not allowed.
Graph ReadGraph(const nlohmann::json& graph);

}  // namespace sconce::internal::exported

#endif  // SCONCE_MODULES_EXPORTED_READ_GRAPH_H_
