#include "sconce/modules/object.h"

#include <torch/nn/modules/rnn.h>

#include <map>
#include <set>
#include <utility>
#include <vector>

#include "sconce/modules/device/placement.h"
#include "sconce/modules/tree/tree.h"

namespace sconce {
namespace {

// Gives tensors their new memory in place, so that each holder of one sees the
// move.
class TensorMover {
 public:
  TensorMover(at::Device device, at::ScalarType dtype)
      : device_(device), dtype_(dtype) {}

  void Add(const at::Tensor& tensor) {
    if (!tensor.defined() || tensor.is_meta()) return;
    if (!seen_.insert(tensor.unsafeGetTensorImpl()).second) return;
    const bool is_plain = tensor.layout() == at::kStrided &&
                          !tensor.is_quantized() && !tensor.is_conj() &&
                          !tensor.is_neg();
    const void* const memory =
        is_plain
            ? static_cast<const void*>(tensor.storage().unsafeGetStorageImpl())
            : tensor.unsafeGetTensorImpl();
    const auto [place, is_new] =
        places_.try_emplace({memory, tensor.scalar_type()}, ties_.size());
    if (is_new) ties_.emplace_back();
    ties_[place->second].push_back(tensor);
    if (tensor.is_leaf()) Add(tensor.grad());
  }

  // Call it before `Add` would reach the tensor.
  void MoveWithoutCasting(const at::Tensor& tensor) {
    if (!tensor.defined() || tensor.is_meta()) return;
    seen_.insert(tensor.unsafeGetTensorImpl());
    if (tensor.device() != device_) {
      SetData(tensor, internal::Move(tensor.detach(), device_));
    }
  }

  // Frees each old piece of memory before it takes the next new one.
  void MoveAll() const {
    for (const std::vector<at::Tensor>& tied : ties_) {
      const at::Tensor old =
          tied.size() == 1 ? tied.front().detach() : Whole(tied.front());
      const at::Tensor moved = Convert(old);
      if (moved.is_same(old)) continue;
      for (const at::Tensor& tensor : tied) {
        SetData(tensor, tied.size() == 1
                            ? moved
                            : moved.as_strided(tensor.sizes(), tensor.strides(),
                                               tensor.storage_offset()));
      }
    }
  }

 private:
  // All the memory that `tensor` looks into.
  static at::Tensor Whole(const at::Tensor& tensor) {
    const auto size = static_cast<std::int64_t>(tensor.storage().nbytes() /
                                                tensor.itemsize());
    return tensor.detach().as_strided({size}, {1}, 0);
  }

  static void SetData(const at::Tensor& tensor, const at::Tensor& data) {
    if (!data.is_meta()) {
      tensor.set_data(data);
      return;
    }
    // `set_data` refuses the meta device.
    tensor.unsafeGetTensorImpl()->shallow_copy_from(data.getIntrusivePtr());
  }

  at::Tensor Convert(const at::Tensor& tensor) const {
    return tensor.is_floating_point() ? internal::Place(tensor, device_, dtype_)
                                      : internal::Move(tensor, device_);
  }

  at::Device device_;
  at::ScalarType dtype_;
  std::set<const void*> seen_;
  // Separate tensors over the same memory are tied too, whatever their shapes.
  // They stay in the tree's order, so that all ranks move them alike.
  std::vector<std::vector<at::Tensor>> ties_;
  std::map<std::pair<const void*, at::ScalarType>, std::size_t> places_;
};

// Recurrent layers keep their weights in one block for cuDNN.
template <typename... Recurrent>
void RenewFlatWeights(torch::nn::Module* module) {
  const auto renew = [](auto* layer) {
    if (layer != nullptr) layer->flatten_parameters();
  };
  (renew(dynamic_cast<Recurrent*>(module)), ...);
}

}  // namespace

void Object::Init(at::Device device, at::ScalarType dtype) {
  TORCH_CHECK(at::isFloatingType(dtype), "Init needs a floating type, not ",
              dtype);
  const auto tree = internal::ListTree(internal::AsTreeNode(*this));
  TensorMover mover(device, dtype);
  for (const internal::NamedNode& member : tree) {
    const torch::nn::Module* const module = member.node.module;
    if (module == nullptr) continue;
    if (const auto* exact = dynamic_cast<const internal::KeepsFloat64*>(module))
      mover.MoveWithoutCasting(exact->float64_buffer());
    for (const at::Tensor& tensor : module->parameters(false))
      mover.Add(tensor);
    for (const at::Tensor& tensor : module->buffers(false)) mover.Add(tensor);
  }
  mover.MoveAll();
  for (const internal::NamedNode& member : tree) {
    RenewFlatWeights<torch::nn::LSTMImpl, torch::nn::GRUImpl,
                     torch::nn::RNNImpl>(member.node.module);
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
