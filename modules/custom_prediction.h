#ifndef SCONCE_MODULES_CUSTOM_PREDICTION_H_
#define SCONCE_MODULES_CUSTOM_PREDICTION_H_

#include <functional>
#include <utility>

#include "sconce/base/tensor_dict.h"

namespace sconce {

// A second base for a Model whose predictions are not just its `forward`.
class CustomPrediction {
 public:
  virtual ~CustomPrediction() = default;

  // Returns tensors with a row for each sample. It runs in eval mode, without
  // gradients. Generated text is token ids, named "tokens".
  virtual TensorDict Predict(const TensorDict& batch) = 0;
};

// A second base for a Model that writes text, so that it can be shown
// meanwhile.
class GeneratesTokens {
 public:
  using Listener = std::function<void(const at::Tensor& tokens)>;

  virtual ~GeneratesTokens() = default;

  // After each new token, `listener` gets what "tokens" would be if that were
  // the last.
  void set_token_listener(Listener listener) {
    listener_ = std::move(listener);
  }
  const Listener& token_listener() const { return listener_; }

 private:
  Listener listener_;
};

}  // namespace sconce

#endif  // SCONCE_MODULES_CUSTOM_PREDICTION_H_
