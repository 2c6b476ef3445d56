// The test device's operations: the CPU's kernels, run over its memory.

#include <ATen/CPUGeneratorImpl.h>
#include <ATen/autocast_mode.h>
#include <ATen/core/dispatch/Dispatcher.h>
#include <torch/library.h>

#include <algorithm>
#include <cstring>
#include <optional>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/match.h"
#include "sconce/trainer/testing/fake_gpu.h"

namespace sconce::internal::fake_gpu {
namespace {

constexpr at::DeviceType kType = at::DeviceType::PrivateUse1;

at::Tensor TensorOver(c10::Storage storage, c10::DispatchKey key,
                      const at::Tensor& like) {
  at::Tensor tensor = at::detail::make_tensor<c10::TensorImpl>(
      std::move(storage), c10::DispatchKeySet(key), like.dtype());
  tensor.unsafeGetTensorImpl()->set_sizes_and_strides(
      like.sizes(), like.strides(), like.storage_offset());
  tensor._set_conj(like.is_conj());
  tensor._set_neg(like.is_neg());
  return tensor;
}

// A CPU tensor in the same memory, until it is resized.
at::Tensor Alias(const at::Tensor& tensor) {
  if (tensor.is_cpu()) return tensor;
  const c10::Storage& memory = tensor.storage();
  return TensorOver({c10::Storage::use_byte_size_t(), memory.nbytes(),
                     c10::DataPtr(memory.mutable_data(), at::kCPU),
                     at::getCPUAllocator(), /*resizable=*/true},
                    c10::DispatchKey::CPU, tensor);
}

// On the current device.
c10::DataPtr CopyOf(const c10::Storage& memory) {
  c10::DataPtr copy = c10::GetAllocator(kType)->allocate(memory.nbytes());
  if (memory.nbytes() > 0)
    std::memcpy(copy.get(), memory.data(), memory.nbytes());
  return copy;
}

// Replaces each tensor in `value`.
template <typename Change>
c10::IValue Map(const c10::IValue& value, const Change& change) {
  if (value.isTensor())
    return value.toTensor().defined() ? change(value.toTensor()) : value;
  if (!value.isList()) return value;
  c10::impl::GenericList list(value.toList().elementType());
  for (const c10::IValue& item : value.toListRef())
    list.push_back(Map(item, change));
  return list;
}

// One call of an operation.
class Call {
 public:
  Call(const c10::OperatorHandle& op, torch::jit::Stack& stack)
      : op_(op), name_(op.schema().name()), stack_(stack) {}

  void Run() {
    CheckStreamOrder(name_);
    const auto& parameters = op_.schema().arguments();
    const auto arguments = std::span(stack_).last(parameters.size());
    for (std::size_t i = 0; i < parameters.size(); ++i)
      arguments[i] = ToHost(parameters[i], arguments[i]);
    if (ShowsValues()) NoteWait(name_);
    const c10::OptionalDeviceGuard on_device(device_);
    RunOnHost();
    for (const auto& [tensor, alias] : written_) Follow(tensor, alias);
    for (c10::IValue& result :
         std::span(stack_).last(op_.schema().returns().size())) {
      result = Map(result, [&](const at::Tensor& t) { return ToDevice(t); });
    }
  }

 private:
  bool Indexes() const {
    return name_ == "aten::index" || name_ == "aten::_index_put_impl_";
  }

  bool ShowsValues() const {
    return !Indexes() && (op_.hasTag(at::Tag::data_dependent_output) ||
                          op_.hasTag(at::Tag::dynamic_output_shape));
  }

  void Meet(at::Device device) {
    TORCH_CHECK(device.type() == kType && device == device_.value_or(device),
                "Expected all tensors to be on the same device, but ", name_,
                " got one on ", device);
    device_ = device;
  }

  void MeetOnHost(const c10::Argument& parameter, const at::Tensor& tensor) {
    const bool is_scalar =
        tensor.dim() == 0 && parameter.alias_info() == nullptr;
    const bool takes_scalars = op_.hasTag(at::Tag::pointwise) ||
                               absl::StrContains(name_, "fill") || Indexes();
    // CUDA copies these to the device first.
    if (parameter.name() == "indices" ? Indexes()
                                      : is_scalar && name_ == "aten::where") {
      NoteWait(name_ + " of a CPU tensor");
    } else if (!is_scalar || !takes_scalars) {
      Meet(tensor.device());
    }
  }

  c10::IValue ToHost(const c10::Argument& parameter, const c10::IValue& value) {
    if (value.isDevice()) {
      if (value.toDevice().has_index()) Meet(value.toDevice());
      return at::Device(at::kCPU);
    }
    return Map(value, [&](const at::Tensor& tensor) {
      if (tensor.is_cpu()) {
        MeetOnHost(parameter, tensor);
        return tensor;
      }
      Meet(tensor.device());
      if (parameter.name() == "indices" && tensor.scalar_type() == at::kBool)
        NoteWait(name_ + " by a mask");
      // Kernels tell an operation in place by its operands' identity.
      const auto [known, is_new] =
          aliases_.try_emplace(tensor.unsafeGetTensorImpl());
      if (is_new) known->second = {tensor, Alias(tensor)};
      if (parameter.alias_info() != nullptr) written_.push_back(known->second);
      return known->second.second;
    });
  }

  void RunOnHost() {
    const at::AutoDispatchBelowADInplaceOrView no_autograd;
    const c10::impl::ExcludeDispatchKeyGuard no_casts(
        c10::autocast_dispatch_keyset);
    if (!op_.hasTag(at::Tag::nondeterministic_seeded)) {
      op_.callBoxed(stack_);
      return;
    }
    at::Generator host = at::detail::getDefaultCPUGenerator();
    const at::Tensor state = host.get_state();
    host.set_current_seed(DrawSeed(device_.value_or(kType)));
    op_.callBoxed(stack_);
    host.set_state(state);
  }

  // The kernel may have resized it.
  static void Follow(const at::Tensor& tensor, const at::Tensor& alias) {
    const c10::Storage& memory = tensor.storage();
    if (alias.storage().data() != memory.data()) {
      memory.set_data_ptr_noswap(CopyOf(alias.storage()));
      memory.set_nbytes(alias.storage().nbytes());
    }
    if (alias.sizes() != tensor.sizes() ||
        alias.strides() != tensor.strides()) {
      tensor.unsafeGetTensorImpl()->set_sizes_and_strides(
          alias.sizes(), alias.strides(), alias.storage_offset());
    }
  }

  at::Tensor ToDevice(const at::Tensor& result) const {
    for (const auto& [tensor, alias] : written_) {
      if (result.is_same(alias)) return tensor;
    }
    return TensorOver(
        {c10::Storage::use_byte_size_t(), result.storage().nbytes(),
         CopyOf(result.storage()), c10::GetAllocator(kType),
         /*resizable=*/true},
        c10::DispatchKey::PrivateUse1, result);
  }

  using WithAlias = std::pair<at::Tensor, at::Tensor>;

  const c10::OperatorHandle& op_;
  const std::string& name_;
  torch::jit::Stack& stack_;
  std::optional<at::Device> device_;
  std::map<const c10::TensorImpl*, WithAlias> aliases_;
  std::vector<WithAlias> written_;
};

void Compute(const c10::OperatorHandle& op, torch::jit::Stack* stack) {
  Call(op, *stack).Run();
}

// These kernels touch no values, and keep their operand's device.
void View(const c10::OperatorHandle& op, torch::jit::Stack* stack) {
  op.callBoxedForDispatchKey(c10::DispatchKey::CPU, *stack);
}

bool IsView(const c10::FunctionSchema& schema) {
  if (schema.name() == "aten::set_" || schema.name() == "aten::is_set_to")
    return true;
  return std::ranges::any_of(schema.returns(), [](const c10::Argument& result) {
    return result.alias_info() != nullptr && !result.alias_info()->isWrite();
  });
}

at::Tensor Copy(const at::Tensor& from, const at::Tensor& to,
                bool non_blocking) {
  CheckStreamOrder("a copy");
  if (to.is_cpu()) NoteWait("a copy to the host");
  if (from.is_cpu()) NoteCopyToDevice(non_blocking && IsPinned(from.storage()));
  const at::AutoDispatchBelowADInplaceOrView no_autograd;
  Alias(to).copy_(Alias(from));
  return to;
}

// LibTorch expects it of every accelerator, and has none for the CPU.
std::tuple<at::Tensor, at::Tensor, at::Tensor> LstmCell(
    const at::Tensor& from_input, const at::Tensor& from_hidden,
    const at::Tensor& cell, const std::optional<at::Tensor>& input_bias,
    const std::optional<at::Tensor>& hidden_bias) {
  at::Tensor sum = from_input + from_hidden;
  for (const auto& bias : {input_bias, hidden_bias}) {
    if (bias.has_value() && bias->defined()) sum = sum + *bias;
  }
  const std::vector<at::Tensor> gates = sum.chunk(4, 1);
  const at::Tensor next =
      gates[1].sigmoid() * cell + gates[0].sigmoid() * gates[2].tanh();
  return {gates[3].sigmoid() * next.tanh(), next, sum};
}

// It lets Tensor::set_data move a tensor to and from the device.
bool SharesImplementation(const at::Tensor&, const at::Tensor&) { return true; }

}  // namespace

void RegisterKernels() {
  static auto& device = *new auto(MAKE_TORCH_LIBRARY_IMPL(aten, PrivateUse1));
  for (const c10::OperatorName& name :
       c10::Dispatcher::singleton().getAllOpNames()) {
    const auto op = c10::Dispatcher::singleton().findSchema(name);
    if (!op.has_value() || !name.name.starts_with("aten::")) continue;
    // The others are made of these, on any device.
    if (!op->hasKernelForDispatchKey(c10::DispatchKey::CPU) &&
        name.name != "aten::convolution" &&
        name.name != "aten::convolution_backward")
      continue;
    device.impl(c10::toString(name).c_str(),
                IsView(op->schema())
                    ? torch::CppFunction::makeFromBoxedFunction<&View>()
                    : torch::CppFunction::makeFromBoxedFunction<&Compute>());
  }
  device.impl("_copy_from", Copy);
  device.impl("_has_compatible_shallow_copy_type", SharesImplementation);
}

TORCH_LIBRARY_IMPL(aten, AutogradPrivateUse1, library) {
  library.impl("_thnn_fused_lstm_cell", LstmCell);
}

TORCH_LIBRARY_IMPL(_, AutocastPrivateUse1, library) {
  library.fallback(torch::CppFunction::makeFallthrough());
}

TORCH_LIBRARY_IMPL(aten, AutocastPrivateUse1, m) {
  KERNEL_PRIVATEUSEONE(addmm, lower_precision_fp)
  KERNEL_PRIVATEUSEONE(linear, lower_precision_fp)
  KERNEL_PRIVATEUSEONE(cross_entropy_loss, fp32)
}

}  // namespace sconce::internal::fake_gpu
