#ifndef SCONCE_MODULES_LOSS_WITHOUT_LOGITS_H_
#define SCONCE_MODULES_LOSS_WITHOUT_LOGITS_H_

#include "sconce/modules/model.h"

namespace sconce::internal {

// A model that can take its loss and metrics without giving its logits.
class MayOmitLogits {
 protected:
  bool may_omit_logits() const { return may_omit_; }

 private:
  friend class WithoutLogits;

  bool may_omit_ = false;
};

// While it lives, only `model` itself reads its outputs, if `applies`.
class WithoutLogits {
 public:
  WithoutLogits(Model& model, bool applies)
      : model_(applies ? dynamic_cast<MayOmitLogits*>(&model) : nullptr) {
    if (model_ != nullptr) model_->may_omit_ = true;
  }
  ~WithoutLogits() {
    if (model_ != nullptr) model_->may_omit_ = false;
  }

  WithoutLogits(const WithoutLogits&) = delete;
  WithoutLogits& operator=(const WithoutLogits&) = delete;

 private:
  MayOmitLogits* model_;
};

}  // namespace sconce::internal

#endif  // SCONCE_MODULES_LOSS_WITHOUT_LOGITS_H_
