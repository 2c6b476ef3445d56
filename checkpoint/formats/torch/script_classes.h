// A TorchScript archive declares its classes as Python text under `code/`. Only
// the lines that say which attributes are weights are read, and none is run.

#ifndef SCONCE_CHECKPOINT_FORMATS_TORCH_SCRIPT_CLASSES_H_
#define SCONCE_CHECKPOINT_FORMATS_TORCH_SCRIPT_CLASSES_H_

#include <cstdint>
#include <string>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "absl/status/statusor.h"
#include "sconce/checkpoint/formats/torch/zip_reader.h"

namespace sconce {

struct ScriptClass {
  bool is_module = false;
  // It has a `__setstate__`, so only its code knows what its pickled state is.
  bool has_own_state = false;
  // Early versions list no buffers, and count every other tensor as one.
  bool lists_buffers = false;
  absl::flat_hash_set<std::string> parameters;
  absl::flat_hash_set<std::string> buffers;
};

// The keys are the pickle's names for them, such as "__torch__.models.Net".
using ScriptClasses = absl::flat_hash_map<std::string, ScriptClass>;

// This bounds the text, together with the memory that its names take.
inline constexpr std::uint64_t kMostScriptCodeBytes = 100'000'000;

absl::StatusOr<ScriptClasses> ReadScriptClasses(ZipReader& zip);

}  // namespace sconce

#endif  // SCONCE_CHECKPOINT_FORMATS_TORCH_SCRIPT_CLASSES_H_
