// Decides which entry of a batch each input of a program takes, and what its
// outputs mean.

#ifndef SCONCE_MODULES_EXPORTED_BINDING_H_
#define SCONCE_MODULES_EXPORTED_BINDING_H_

#include <string>
#include <vector>

#include "sconce/base/tensor_dict.h"
#include "sconce/modules/data_spec.h"
#include "sconce/modules/exported/exported.pb.h"
#include "sconce/modules/exported/program.h"

namespace sconce::internal::exported {

struct Binding {
  // It throws if the program fits neither the config nor the data.
  static Binding Of(const Program& program, const ExportedConfig& config,
                    const DataSpec& data);

  // Returns the program's inputs. Zeros stand in for an absent "target".
  TensorDict Inputs(const Program& program, const TensorDict& batch) const;

  // The batch's entry for each input.
  std::vector<std::string> entries;
  // These name outputs. At most one is empty.
  std::string head;
  std::string loss;
  // The outputs that have a row for each sample, and do not depend on "target".
  std::vector<std::string> predictions;
};

}  // namespace sconce::internal::exported

#endif  // SCONCE_MODULES_EXPORTED_BINDING_H_
