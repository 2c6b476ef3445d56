#ifndef SCONCE_MODULES_TREE_SKIP_WEIGHTS_H_
#define SCONCE_MODULES_TREE_SKIP_WEIGHTS_H_

#include <utility>

namespace sconce::internal {

// While one lives, BuildModule on this thread notes each config's `weights` but
// does not load them, because a checkpoint is about to supply newer ones.
class SkipWeights {
 public:
  SkipWeights() : outer_(std::exchange(Flag(), true)) {}
  ~SkipWeights() { Flag() = outer_; }
  SkipWeights(const SkipWeights&) = delete;
  SkipWeights& operator=(const SkipWeights&) = delete;

  static bool active() { return Flag(); }

 private:
  static bool& Flag() {
    thread_local bool skipping = false;
    return skipping;
  }

  bool outer_;
};

}  // namespace sconce::internal

#endif  // SCONCE_MODULES_TREE_SKIP_WEIGHTS_H_
