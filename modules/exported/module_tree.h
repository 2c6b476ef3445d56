#ifndef SCONCE_MODULES_EXPORTED_MODULE_TREE_H_
#define SCONCE_MODULES_EXPORTED_MODULE_TREE_H_

#include "sconce/modules/exported/program.h"
#include "sconce/modules/module.h"

namespace sconce::internal::exported {

// Gives `root` the Python module's children and tensors, under their names. The
// programs then use those tensors, pass each call's results to its taps, and
// follow each module's mode. `evaluation` may be null.
void BuildModuleTree(Module& root, Program& training, Program* evaluation);

}  // namespace sconce::internal::exported

#endif  // SCONCE_MODULES_EXPORTED_MODULE_TREE_H_
