// A graph is exported in one mode. These find what in it belongs to training.

#ifndef SCONCE_MODULES_EXPORTED_MODES_H_
#define SCONCE_MODULES_EXPORTED_MODES_H_

#include <cstddef>
#include <optional>
#include <string>

#include "sconce/modules/exported/program.h"

namespace sconce::internal::exported {

// Returns the position of the flag or the dropout rate that turns an operator's
// training off.
std::optional<std::size_t> ModeArgument(const Node& node);

// Whether `node` adds to the batch count of a batch norm. `state` is what its
// first argument is, or null.
bool CountsBatches(const Node& node, const State* state);

// Throws unless `program` trains as its module did, and can be switched to
// evaluation.
void CheckServesBothModes(const Program& program);

// Throws if `program` was exported in training mode.
void CheckEvaluates(const Program& program);

}  // namespace sconce::internal::exported

#endif  // SCONCE_MODULES_EXPORTED_MODES_H_
