#ifndef SCONCE_MODULES_TREE_STOCK_OPTIONS_H_
#define SCONCE_MODULES_TREE_STOCK_OPTIONS_H_

#include <torch/nn/module.h>

#include <functional>
#include <string_view>
#include <vector>

#include "absl/status/status.h"

namespace sconce::internal {

// Sets an option of one of LibTorch's own modules, as surgery.proto lists them.
// The error is NotFound if the module lacks the option.
absl::Status SetStockOption(torch::nn::Module& module, std::string_view option,
                            const std::vector<double>& values);

// Returns a function that gives `module` back the options that SetStockOption
// can change, as they are now. `module` must outlive it.
std::function<void()> SaveStockOptions(torch::nn::Module& module);

}  // namespace sconce::internal

#endif  // SCONCE_MODULES_TREE_STOCK_OPTIONS_H_
