// A table of models to try, each with what it takes to run it once.
//
//   SCONCE_ZOO_ENTRY(MakeZooEntry(
//       "gru", [] { return torch::nn::GRU(4, 8); },
//       [] { return TensorDict{{"x", torch::randn({5, 2, 4})}}; },
//       [](auto& gru, const TensorDict& batch) {
//         return gru.forward(batch.at("x"));
//       },
//       [](const auto& output) {
//         return TensorDict{{"states", std::get<0>(output)}};
//       }));
//
// modules/zoo_entry.h has a shorter way for a Model that a config builds.

#ifndef SCONCE_REGISTRY_ZOO_H_
#define SCONCE_REGISTRY_ZOO_H_

#include <torch/nn/module.h>

#include <any>
#include <functional>
#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "sconce/base/tensor_dict.h"

namespace sconce {

struct ZooAttributes {
  // The data decides what runs, so a batch may leave parameters out.
  bool has_control_flow = false;
  // Training skips blocks at random, whose gradients may then be absent.
  bool has_stochastic_depth_prob = false;
  // Patterns, such as "pooler.*", for the parameters that the loss never
  // reaches.
  std::vector<std::string> unused_parameters;
};

// Its functions run only when called, and may throw.
struct ZooEntry {
  std::string name;
  std::function<std::shared_ptr<torch::nn::Module>()> build;
  // On the CPU. It may draw from LibTorch's global generator.
  std::function<TensorDict()> make_batch;
  // Calls the model that `build` made.
  std::function<std::any(torch::nn::Module&, const TensorDict& batch)> forward;
  // Names the tensors in what `forward` returned.
  std::function<TensorDict(const std::any& output)> transform;
  // Optional. Returns one number.
  std::function<at::Tensor(torch::nn::Module&, const TensorDict& batch,
                           const TensorDict& outputs)>
      loss;
  ZooAttributes attributes;
};

using ZooLoss = std::function<at::Tensor(const TensorDict& batch,
                                         const TensorDict& outputs)>;

// An entry from typed functions. `build` returns a shared_ptr or a holder,
// `forward` takes that module and a batch, and `transform` takes its result.
template <typename Build, typename Forward, typename Transform>
// NOLINTBEGIN(performance-unnecessary-value-param): they are kept.
ZooEntry MakeZooEntry(std::string name, Build build,
                      std::function<TensorDict()> make_batch, Forward forward,
                      Transform transform, ZooLoss loss = nullptr,
                      ZooAttributes attributes = {}) {
  // NOLINTEND(performance-unnecessary-value-param)
  using Built = std::remove_reference_t<decltype(*build())>;
  using Output =
      std::decay_t<std::invoke_result_t<Forward, Built&, const TensorDict&>>;
  ZooEntry entry = {.name = std::move(name),
                    .make_batch = std::move(make_batch),
                    .attributes = std::move(attributes)};
  entry.build = [build]() -> std::shared_ptr<torch::nn::Module> {
    if constexpr (requires { build().ptr(); }) {
      return build().ptr();
    } else {
      return build();
    }
  };
  entry.forward = [forward](torch::nn::Module& model, const TensorDict& batch) {
    return std::any(forward(dynamic_cast<Built&>(model), batch));
  };
  entry.transform = [transform](const std::any& output) -> TensorDict {
    return transform(std::any_cast<const Output&>(output));
  };
  if (loss) {
    entry.loss = [loss = std::move(loss)](torch::nn::Module& /*model*/,
                                          const TensorDict& batch,
                                          const TensorDict& outputs) {
      return loss(batch, outputs);
    };
  }
  return entry;
}

// Entries by name. It may be read from several threads while none adds to it.
class Zoo {
 public:
  // The zoo that SCONCE_ZOO_ENTRY fills.
  static Zoo& Global();

  // Refuses a name that is empty or taken, and an entry that lacks a function.
  absl::Status Add(ZooEntry entry);

  // The first error that `Add` returned, since a registration before `main`
  // cannot report its own.
  const absl::Status& status() const { return status_; }

  // The entry lasts as long as the zoo.
  absl::StatusOr<const ZooEntry*> Find(std::string_view name) const;

  // In alphabetical order.
  std::vector<std::string> names() const;

  // Sub-registries. Each is a NotFound error if it would be empty.
  absl::StatusOr<Zoo> Containing(std::string_view keyword) const;
  // For instance, `Where(&ZooAttributes::has_control_flow)`.
  absl::StatusOr<Zoo> Where(
      const std::function<bool(const ZooAttributes&)>& wanted) const;

 private:
  absl::Status Check(const ZooEntry& entry) const;

  std::map<std::string, ZooEntry, std::less<>> entries_;
  absl::Status status_;
};

}  // namespace sconce

// Adds a ZooEntry to the global zoo, before `main`. The library needs
// `alwayslink`, which sconce_component sets.
#define SCONCE_ZOO_ENTRY(...)                                            \
  [[maybe_unused]] static const bool SCONCE_INTERNAL_ENTERED(__LINE__) = \
      ::sconce::Zoo::Global().Add(__VA_ARGS__).ok()

#define SCONCE_INTERNAL_ENTERED(line) SCONCE_INTERNAL_ENTERED_AT(line)
#define SCONCE_INTERNAL_ENTERED_AT(line) kEntered##line

#endif  // SCONCE_REGISTRY_ZOO_H_
