#include "sconce/modules/tap.h"

namespace sconce {

void TapPoint::PassTensor(const std::string& suffix, at::Tensor& tensor) const {
  // A copy, since a tap may remove itself.
  const std::vector<Attached> taps = taps_;
  for (const Attached& attached : taps) {
    if (!tensor.defined()) return;
    const std::string name = attached.name + suffix;
    if (attached.tap->on_result) attached.tap->on_result(name, tensor);
    if (!attached.tap->on_gradient || !tensor.defined() ||
        !tensor.requires_grad() || !at::GradMode::is_enabled()) {
      continue;
    }
    // A hook on a leaf would outlive this pass, and one on a view is lost when
    // the view is changed in place.
    if (tensor.is_leaf() || tensor.is_view()) tensor = tensor.clone();
    tensor.register_hook(
        [name, weak = std::weak_ptr(attached.tap)](at::Tensor gradient) {
          const std::shared_ptr<const Tap> tap = weak.lock();
          if (tap != nullptr && gradient.defined()) {
            tap->on_gradient(name, gradient);
          }
          return gradient;
        });
  }
}

}  // namespace sconce
