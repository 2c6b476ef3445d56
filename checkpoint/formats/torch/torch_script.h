// `torch.jit.save` and C++'s `torch::save` both write a TorchScript archive,
// whose pickle is a tree of modules with all of their attributes.

#ifndef SCONCE_CHECKPOINT_FORMATS_TORCH_TORCH_SCRIPT_H_
#define SCONCE_CHECKPOINT_FORMATS_TORCH_TORCH_SCRIPT_H_

#include <cstdint>

#include "absl/status/statusor.h"
#include "sconce/checkpoint/formats/tensors/catalog.h"
#include "sconce/checkpoint/formats/torch/pickle.h"
#include "sconce/checkpoint/formats/torch/pickle_catalog.h"
#include "sconce/checkpoint/formats/torch/script_classes.h"

namespace sconce {

struct ScriptArchive {
  Pickle pickle;
  ScriptClasses classes;
  // It is set if the code refers to tensors that are no module's attributes.
  bool has_constant_tensors = false;
};

// Lists the parameters and buffers under the names that `state_dict` gives. A
// C++ optimizer's state is left out, and a root that holds one is taken as a
// training checkpoint. A frozen module is refused at once, and a quantized
// submodule when it is read.
absl::StatusOr<Catalog> CatalogTorchScript(ScriptArchive archive,
                                           StorageRecords& records,
                                           std::uint64_t file_bytes);

}  // namespace sconce

#endif  // SCONCE_CHECKPOINT_FORMATS_TORCH_TORCH_SCRIPT_H_
