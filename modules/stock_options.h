#ifndef SCONCE_MODULES_STOCK_OPTIONS_H_
#define SCONCE_MODULES_STOCK_OPTIONS_H_

#include <torch/nn/module.h>

#include <string_view>
#include <vector>

#include "absl/status/status.h"

namespace sconce::internal {

// Sets an option of one of LibTorch's own modules, as surgery.proto lists them.
// The error is NotFound if the module lacks the option.
absl::Status SetStockOption(torch::nn::Module& module, std::string_view option,
                            const std::vector<double>& values);

}  // namespace sconce::internal

#endif  // SCONCE_MODULES_STOCK_OPTIONS_H_
