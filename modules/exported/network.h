#ifndef SCONCE_MODULES_EXPORTED_NETWORK_H_
#define SCONCE_MODULES_EXPORTED_NETWORK_H_

#include <optional>

#include "sconce/base/tensor_dict.h"
#include "sconce/modules/exported/interpreter.h"
#include "sconce/modules/exported/program.h"
#include "sconce/modules/model.h"

namespace sconce::internal::exported {

// A module with the children, parameters and buffers of the Python module,
// which runs its exported graphs.
class Network : public Model {
 public:
  // Without `evaluation`, the other graph serves both modes. It throws if a
  // graph does not suit its mode.
  Network(Program training, std::optional<Program> evaluation);

  // The program for one mode, and for the present one.
  const Program& program(bool training) const {
    return training || !evaluation_.has_value() ? training_ : *evaluation_;
  }
  const Program& program() const { return program(is_training()); }

  // Takes a tensor for each of program()'s inputs, and returns each of its
  // outputs.
  TensorDict Run(const TensorDict& inputs);

  void DeclareState(StateRegistry& state) override;

 private:
  void OnInit() override;

  Program training_;
  std::optional<Program> evaluation_;
  Placement placement_;
};

}  // namespace sconce::internal::exported

#endif  // SCONCE_MODULES_EXPORTED_NETWORK_H_
