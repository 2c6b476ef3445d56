#ifndef SCONCE_MODULES_UPDATEABLE_H_
#define SCONCE_MODULES_UPDATEABLE_H_

#include <torch/nn/module.h>

#include <cstdint>
#include <memory>
#include <string>
#include <type_traits>
#include <utility>
#include <vector>

namespace sconce {

// Something whose state depends on how far training has come. Overrides handle
// only their own object; UpdateTree reaches the rest.
class Updateable {
 public:
  using Held = std::pair<std::string, std::shared_ptr<Updateable>>;

  virtual ~Updateable() = default;

  // Called before each step's first forward pass. `global_step` counts the
  // finished steps, from 0. It must set state as a function of its arguments,
  // so that repeating it is harmless. `on_load_weights` marks a replay around
  // the loading of weights, which may jump over many steps.
  virtual void UpdateStep(std::int64_t /*epoch*/, std::int64_t /*global_step*/,
                          bool /*on_load_weights*/) {}

  // Called after the step's update, with the same epoch and step.
  virtual void UpdateStepEnd(std::int64_t /*epoch*/,
                             std::int64_t /*global_step*/) {}

  const std::vector<Held>& held() const { return held_; }

 protected:
  // Makes an object without parameters part of this one's tree: it is updated,
  // placed and asked for its state. Throws if the name is taken, or if it is a
  // module with parameters.
  template <typename T>
  std::shared_ptr<T> AddObject(std::string name, std::shared_ptr<T> object) {
    Hold(std::move(name), object);
    return object;
  }

 private:
  void Hold(std::string name, std::shared_ptr<Updateable> object);

  std::vector<Held> held_;
};

namespace internal {

// One member of a tree, seen as each of the two things that it may be.
struct TreeNode {
  torch::nn::Module* module = nullptr;
  Updateable* updateable = nullptr;

  const void* identity() const {
    return module != nullptr ? static_cast<const void*>(module) : updateable;
  }
};

template <typename T>
TreeNode AsTreeNode(T&& object) {
  if constexpr (std::is_polymorphic_v<std::remove_reference_t<T>>) {
    return {dynamic_cast<torch::nn::Module*>(&object),
            dynamic_cast<Updateable*>(&object)};
  } else if constexpr (requires { object.module().get(); }) {  // A Child.
    return AsTreeNode(object.module());
  } else if constexpr (requires {
                         object.is_empty();
                         object.ptr();
                       }) {
    return object.is_empty() ? TreeNode() : AsTreeNode(object.ptr());
  } else if constexpr (requires {
                         static_cast<bool>(object);
                         &*object;
                       }) {
    return object ? AsTreeNode(*object) : TreeNode();
  } else {
    return {};
  }
}

void UpdateNodes(TreeNode root, std::int64_t epoch, std::int64_t global_step,
                 bool on_load_weights);
void UpdateNodesEnd(TreeNode root, std::int64_t epoch,
                    std::int64_t global_step);

// Inside an UpdateStep, gives `newcomer` the update that its siblings have had.
// Elsewhere it does nothing.
void JoinRunningUpdate(TreeNode newcomer);

}  // namespace internal

// Calls UpdateStep on everything updateable in `root` and below it: children
// before parents, through plain LibTorch modules too, once for a shared child.
// `root` is an object of any type, or a pointer or holder of one; for one that
// cannot be updated, or null, this does nothing.
template <typename T>
void UpdateTree(T&& root, std::int64_t epoch, std::int64_t global_step,
                bool on_load_weights = false) {
  internal::UpdateNodes(internal::AsTreeNode(root), epoch, global_step,
                        on_load_weights);
}

// The same for UpdateStepEnd.
template <typename T>
void UpdateTreeEnd(T&& root, std::int64_t epoch, std::int64_t global_step) {
  internal::UpdateNodesEnd(internal::AsTreeNode(root), epoch, global_step);
}

}  // namespace sconce

#endif  // SCONCE_MODULES_UPDATEABLE_H_
