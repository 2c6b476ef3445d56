#include "sconce/modules/object.h"

#include <torch/nn/modules/rnn.h>

#include <map>
#include <tuple>
#include <vector>

#include "sconce/modules/placement.h"
#include "sconce/modules/tree.h"

namespace sconce {
namespace {

// Gives modules' tensors their new memory in place, so that each holder of one
// sees the move.
class TensorMover {
 public:
  TensorMover(at::Device device, at::ScalarType dtype)
      : device_(device), dtype_(dtype) {}

  void Move(const at::Tensor& tensor) {
    if (!tensor.defined() || tensor.is_meta()) return;
    tensor.set_data(Moved(tensor.detach()));
    if (tensor.is_leaf()) Move(tensor.grad());
  }

 private:
  // Separate tensors over the same memory are tied too.
  using View = std::tuple<const void*, std::int64_t, at::ScalarType,
                          std::vector<std::int64_t>, std::vector<std::int64_t>>;

  at::Tensor Moved(const at::Tensor& tensor) {
    if (tensor.layout() != at::kStrided) return Convert(tensor);
    const View view = {tensor.storage().unsafeGetStorageImpl(),
                       tensor.storage_offset(), tensor.scalar_type(),
                       tensor.sizes().vec(), tensor.strides().vec()};
    // The weak reference keeps the key's address from being reused, without
    // keeping the old memory.
    const auto [entry, is_new] = moved_.try_emplace(
        view, tensor.storage().getWeakStorageImpl(), at::Tensor());
    if (is_new) entry->second.second = Convert(tensor);
    return entry->second.second;
  }

  at::Tensor Convert(const at::Tensor& tensor) const {
    return tensor.is_floating_point() ? internal::Place(tensor, device_, dtype_)
                                      : internal::Move(tensor, device_);
  }

  at::Device device_;
  at::ScalarType dtype_;
  std::map<View,
           std::pair<c10::weak_intrusive_ptr<c10::StorageImpl>, at::Tensor>>
      moved_;
};

}  // namespace

void Object::Init(at::Device device, at::ScalarType dtype) {
  TORCH_CHECK(at::isFloatingType(dtype), "Init needs a floating type, not ",
              dtype);
  const auto tree = internal::ListTree(internal::AsTreeNode(*this));
  TensorMover mover(device, dtype);
  for (const internal::NamedNode& member : tree) {
    torch::nn::Module* const module = member.node.module;
    if (module == nullptr) continue;
    for (const at::Tensor& tensor : module->parameters(false))
      mover.Move(tensor);
    for (const at::Tensor& tensor : module->buffers(false)) mover.Move(tensor);
    // Recurrent layers keep a flat view of their weights, which `to` renews.
    if (module->as<torch::nn::LSTM>() || module->as<torch::nn::GRU>() ||
        module->as<torch::nn::RNN>()) {
      module->to(device);
    }
  }
  for (const internal::NamedNode& member : tree) {
    if (auto* const object = dynamic_cast<Object*>(member.node.updateable)) {
      object->device_ = device;
      object->dtype_ = dtype;
      object->OnInit();
    }
  }
}

at::Tensor Object::TensorTo(const at::Tensor& tensor) const {
  return internal::Place(tensor, device(), dtype());
}

}  // namespace sconce
