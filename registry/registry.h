// Chooses a class by its config's type.
//
//   class Circle : public Shape {
//    public:
//     using Config = CircleConfig;
//     explicit Circle(const CircleConfig& config);
//   };
//   SCONCE_REGISTER(Shape, Circle);
//
//   // `slot` is a message that CircleConfig extends.
//   auto shape = Registry<Shape>::Global().Create(slot);

#ifndef SCONCE_REGISTRY_REGISTRY_H_
#define SCONCE_REGISTRY_REGISTRY_H_

#include <cstdint>
#include <functional>
#include <memory>
#include <type_traits>
#include <utility>

#include "absl/status/status.h"
#include "absl/status/status_macros.h"
#include "absl/status/statusor.h"
#include "google/protobuf/message.h"
#include "sconce/registry/factory_table.h"

namespace sconce {
namespace internal {

template <typename Base>
struct ContextOf {
  struct Type {};
};

template <typename Base>
  requires requires { typename Base::Context; }
struct ContextOf<Base> {
  using Type = Base::Context;
};

// Says why a class cannot be registered, if it cannot.
enum class Misfit : std::uint8_t {
  kNone,
  kNotDerived,
  kNoConfig,
  kAbstract,
  kNoConstructor
};

template <typename Base, typename Derived>
constexpr Misfit MisfitOf() {
  using Context = ContextOf<Base>::Type;
  if constexpr (
      requires(const Derived::Config& config, const Context& context) {
        Derived::Create(config, context);
      } ||
      requires(const Derived::Config& config) { Derived::Create(config); }) {
    return Misfit::kNone;
  } else if constexpr (!std::is_convertible_v<Derived*, Base*>) {
    return Misfit::kNotDerived;
  } else if constexpr (!requires { typename Derived::Config; }) {
    return Misfit::kNoConfig;
  } else if constexpr (std::is_abstract_v<Derived>) {
    return Misfit::kAbstract;
  } else {
    using Config = const Derived::Config&;
    return std::is_constructible_v<Derived, Config, const Context&> ||
                   std::is_constructible_v<Derived, Config>
               ? Misfit::kNone
               : Misfit::kNoConstructor;
  }
}

}  // namespace internal

// Factories of `Base`, keyed by config type. Safe to use from several threads.
template <typename Base>
class Registry {
 public:
  // What a factory gets beside its config: `Base::Context`, if there is one.
  using Context = internal::ContextOf<Base>::Type;
  using Result = absl::StatusOr<std::shared_ptr<Base>>;

  // The registry that SCONCE_REGISTER fills.
  static Registry& Global() {
    static auto* const kGlobal = new Registry();
    return *kGlobal;
  }

  // A second factory for one config is refused, and `Create` then fails for it.
  template <typename Config>
  absl::Status AddFactory(
      std::function<Result(const Config&, const Context&)> factory) {
    return table_.Add(
        typeid(Config),
        [factory = std::move(factory)](
            const google::protobuf::Message& config,
            const void* context) -> absl::StatusOr<std::shared_ptr<void>> {
          return factory(static_cast<const Config&>(config),
                         *static_cast<const Context*>(context));
        });
  }

  // Adds a class that names its `Config`. It is built by its static `Create`,
  // which returns a StatusOr of a smart pointer, or else by its constructor.
  // Either takes the config and, if it wants, the context.
  template <typename Derived>
  absl::Status Add() {
    using internal::Misfit;
    constexpr Misfit kMisfit = internal::MisfitOf<Base, Derived>();
    static_assert(
        kMisfit != Misfit::kNotDerived,
        "A registered class must derive publicly from the base that it is "
        "registered for. "
        "To train a plain torch::nn::Module, see sconce/trainer/fit.h.");
    static_assert(
        kMisfit != Misfit::kNoConfig,
        "A registered class needs a public `using Config = ItsProtoMessage;`.");
    static_assert(kMisfit != Misfit::kAbstract,
                  "A registered class must override every pure virtual method, "
                  "with its exact signature. "
                  "A Model's are `TensorDict forward(const TensorDict&)` and "
                  "`Loss ComputeLoss(const TensorDict&, const TensorDict&)`.");
    static_assert(kMisfit != Misfit::kNoConstructor,
                  "A registered class needs a public constructor, or a static "
                  "Create, that takes "
                  "(const Config&) or (const Config&, const Base::Context&). A "
                  "Model's Context is DataSpec.");
    if constexpr (kMisfit == Misfit::kNone) {
      return AddFactory<typename Derived::Config>(&Construct<Derived>);
    } else {
      return absl::OkStatus();
    }
  }

  // Builds the one component in `slot` from its defaulted, validated config.
  // That config lasts only for the call. What a constructor throws passes
  // through.
  Result Create(const google::protobuf::Message& slot,
                const Context& context = {}) const {
    ABSL_ASSIGN_OR_RETURN(const std::shared_ptr<void> product,
                          table_.Create(slot, &context));
    return std::static_pointer_cast<Base>(product);
  }

 private:
  template <typename Derived>
  static Result Construct(const Derived::Config& config,
                          [[maybe_unused]] const Context& context) {
    if constexpr (requires { Derived::Create(config, context); }) {
      return Derived::Create(config, context);
    } else if constexpr (requires { Derived::Create(config); }) {
      return Derived::Create(config);
    } else if constexpr (std::is_constructible_v<Derived, decltype(config),
                                                 const Context&>) {
      return std::make_shared<Derived>(config, context);
    } else {
      return std::make_shared<Derived>(config);
    }
  }

  internal::FactoryTable table_;
};

}  // namespace sconce

// Adds `Derived` to the global registry of `Base`, before `main`. The library
// needs `alwayslink`, which sconce_component sets.
#define SCONCE_REGISTER(Base, Derived)                                      \
  [[maybe_unused]] static const bool SCONCE_INTERNAL_REGISTERED(__LINE__) = \
      ::sconce::Registry<Base>::Global().Add<Derived>().ok()

#define SCONCE_INTERNAL_REGISTERED(line) SCONCE_INTERNAL_JOIN(kRegistered, line)
#define SCONCE_INTERNAL_JOIN(a, b) a##b

#endif  // SCONCE_REGISTRY_REGISTRY_H_
