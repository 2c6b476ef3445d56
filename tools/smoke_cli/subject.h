#ifndef SCONCE_TOOLS_SMOKE_CLI_SUBJECT_H_
#define SCONCE_TOOLS_SMOKE_CLI_SUBJECT_H_

#include <any>
#include <cstdint>
#include <filesystem>
#include <memory>

#include "sconce/base/tensor_dict.h"
#include "sconce/modules/module.h"
#include "sconce/registry/zoo.h"

namespace sconce::internal::smoke {

struct Placement {
  at::Device device = at::kCPU;
  // A type of 16 bits stands for autocast over float32 weights.
  at::ScalarType precision = at::kFloat;

  bool mixed() const { return at::elementSize(precision) == 2; }
};

// This holds one build of an entry's model, and a batch, on a device. Errors
// are thrown.
class Subject {
 public:
  // `entry` must outlive it. `seed` decides the model's first weights.
  Subject(const ZooEntry& entry, TensorDict batch, Placement placement,
          std::uint64_t seed);

  torch::nn::Module& model() const { return *model_; }

  std::any Forward() const;
  TensorDict Transform(const std::any& output) const;
  // Returns the entry's loss, or else the outputs' squared distance from a
  // fixed wave.
  at::Tensor Loss(const TensorDict& outputs) const;

  // Returns the outputs in eval mode, copied to the CPU.
  TensorDict Evaluate() const;

  // Saves the weights and the model's declared state, as the trainer does.
  void Save(const std::filesystem::path& folder, std::int64_t step) const;
  void Restore(const std::filesystem::path& folder) const;

 private:
  const ZooEntry& entry_;
  Placement placement_;
  std::shared_ptr<torch::nn::Module> model_;
  // This is the model, or a parent for one of LibTorch's own, whose `to` would
  // cast integer buffers.
  std::shared_ptr<Module> root_;
  TensorDict batch_;
};

}  // namespace sconce::internal::smoke

#endif  // SCONCE_TOOLS_SMOKE_CLI_SUBJECT_H_
