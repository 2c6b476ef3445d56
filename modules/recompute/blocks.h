#ifndef SCONCE_MODULES_RECOMPUTE_BLOCKS_H_
#define SCONCE_MODULES_RECOMPUTE_BLOCKS_H_

#include <torch/nn/module.h>

#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "sconce/modules/child.h"

namespace sconce::internal {

using Slots = std::map<std::string, std::shared_ptr<ChildSlot>>;

// Returns, by path, the outermost children that match a pattern or, without
// patterns, that are numbered and have children. If there are none it throws,
// and names the `option` that needs them.
Slots FindBlocks(torch::nn::Module& model,
                 const std::vector<std::string>& patterns,
                 std::string_view option);

}  // namespace sconce::internal

#endif  // SCONCE_MODULES_RECOMPUTE_BLOCKS_H_
