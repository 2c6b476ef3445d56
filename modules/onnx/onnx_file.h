#ifndef SCONCE_MODULES_ONNX_ONNX_FILE_H_
#define SCONCE_MODULES_ONNX_ONNX_FILE_H_

#include <cstdint>
#include <filesystem>
#include <map>
#include <string>

#include "sconce/modules/onnx/graph.h"

namespace sconce::internal::to_onnx {

// Checks the graph with libonnx, and writes it atomically. If its constants
// have more than `most_inline_bytes`, the large ones go to PATH.data. Errors
// are thrown.
void WriteOnnxFile(Graph graph,
                   const std::map<std::string, std::string>& metadata,
                   std::uint64_t most_inline_bytes,
                   const std::filesystem::path& path);

}  // namespace sconce::internal::to_onnx

#endif  // SCONCE_MODULES_ONNX_ONNX_FILE_H_
