// Enters a Model that a config builds in the zoo.
//
//   SCONCE_ZOO_ENTRY(ModelEntry({
//       .name = "mlp_deep",
//       .config = "[sconce.mlp] { hidden: [16, 16, 16] }",
//       .data = {.input_shape = {8}, .num_classes = 3},
//   }));

#ifndef SCONCE_MODULES_ZOO_ENTRY_H_
#define SCONCE_MODULES_ZOO_ENTRY_H_

#include <functional>
#include <string>

#include "sconce/base/tensor_dict.h"
#include "sconce/modules/data_spec.h"
#include "sconce/registry/zoo.h"  // IWYU pragma: export

namespace sconce {

struct ModelEntryOptions {
  std::string name;
  // A ModelConfig in text format, parsed when the model is built.
  std::string config;
  DataSpec data;
  // If empty, the batch is four random samples of "input" and "target" that fit
  // `data`: classes, numbers to predict, or tokens and those that follow them.
  std::function<TensorDict()> make_batch;
  ZooAttributes attributes;
};

// The entry's outputs and loss are the model's own.
ZooEntry ModelEntry(ModelEntryOptions options);

}  // namespace sconce

#endif  // SCONCE_MODULES_ZOO_ENTRY_H_
