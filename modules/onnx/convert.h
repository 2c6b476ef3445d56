// Makes one graph of the traces that a pass left at several sizes.

#ifndef SCONCE_MODULES_ONNX_CONVERT_H_
#define SCONCE_MODULES_ONNX_CONVERT_H_

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "sconce/modules/onnx/graph.h"
#include "sconce/modules/onnx/trace.h"

namespace sconce::internal::to_onnx {

bool IsMapped(std::string_view name);

// Returns what the outputs need, with only the inputs that they read. `inputs`
// names those of the traces. It throws VariesWithSize if the traces differ by
// more than formulas of their sizes.
Graph Convert(std::span<const Trace> traces,
              const std::vector<std::string>& inputs);

}  // namespace sconce::internal::to_onnx

#endif  // SCONCE_MODULES_ONNX_CONVERT_H_
