// The zoo's entries for the MLP and the CNN. They stand apart so that a program
// with just one of those stays small.

#include "sconce/modules/zoo_entry.h"

namespace sconce {
namespace {

ZooEntry Tiny(const char* name, const char* config) {
  return ModelEntry({.name = name,
                     .config = config,
                     .data = {.input_shape = {1, 12, 12}, .num_classes = 5}});
}
SCONCE_ZOO_ENTRY(Tiny("mlp_linear", "[sconce.mlp] {}"));
SCONCE_ZOO_ENTRY(Tiny("mlp_dropout",
                      "[sconce.mlp] { hidden: [16, 16] dropout: 0.2 }"));
SCONCE_ZOO_ENTRY(Tiny("cnn_plain",
                      "[sconce.cnn] { channels: [4, 8] hidden: [16] }"));

}  // namespace
}  // namespace sconce
