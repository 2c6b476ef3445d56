// A run's model.safetensors. Errors are thrown as StatusError.

#ifndef SCONCE_TRAINER_RUN_WEIGHTS_FILE_H_
#define SCONCE_TRAINER_RUN_WEIGHTS_FILE_H_

#include <cstdint>
#include <filesystem>

#include "sconce/base/file_system.h"
#include "sconce/checkpoint/formats/tensor_file.h"
#include "sconce/trainer/logging/console.h"

namespace sconce::internal {

// Returns the file's checksum.
std::uint32_t WriteRunWeights(FileSystem& files,
                              const std::filesystem::path& run_dir,
                              const TensorFile& weights);

// Takes the file away, since it will not be the result of a run that goes on.
// Unless a checkpoint has the same bytes, it stays as model_step_N.safetensors.
void RetireRunWeights(FileSystem& files, const std::filesystem::path& run_dir,
                      Console& console);

// Within Strategy::WithPaging, the other ranks call it while rank 0 writes
// `weights`, so that they use the same tensors in the same order.
void HelpWrite(const TensorFile& weights);

}  // namespace sconce::internal

#endif  // SCONCE_TRAINER_RUN_WEIGHTS_FILE_H_
