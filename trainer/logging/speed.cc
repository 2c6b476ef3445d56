#include "sconce/trainer/logging/speed.h"

#include <ATen/record_function.h>

#include <atomic>
#include <memory>
#include <utility>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/match.h"

namespace sconce::internal {
namespace {

// A GPU's backward pass adds to it from another thread.
std::atomic<std::int64_t> counted_flops = 0;
// Autocast calls an operation again from within itself.
thread_local bool is_in_counted_call = false;

struct Cost : at::ObserverContext {
  explicit Cost(std::int64_t products, bool per_output = false)
      : products(products), per_output(per_output) {}

  std::int64_t products;
  // Whether `products` is for each element of the result.
  bool per_output;
};

std::unique_ptr<Cost> CostOf(const at::RecordFunction& call) {
  const std::string_view name = call.name();
  const auto inputs = call.inputs();
  const auto size = [&](int i) { return inputs[i].toTensor().numel(); };
  const auto side = [&](int i, int axis) {
    return inputs[i].toTensor().size(axis);
  };
  const auto filter = [&](int i) { return size(i) / side(i, 0); };
  if (name == "aten::mm" || name == "aten::bmm")
    return std::make_unique<Cost>(size(0) * side(1, -1));
  if (name == "aten::addmm" || name == "aten::baddbmm")
    return std::make_unique<Cost>(size(1) * side(2, -1));
  if (name == "aten::convolution") {
    const bool transposed = inputs[6].toBool();
    return std::make_unique<Cost>(filter(1) * (transposed ? size(0) : 1),
                                  !transposed);
  }
  if (name == "aten::convolution_backward") {
    const bool transposed = inputs[7].toBool();
    const c10::List<bool> wanted = inputs[10].toBoolList();
    return std::make_unique<Cost>(
        filter(2) * size(transposed ? 1 : 0) *
        ((wanted.get(0) ? 1 : 0) + (wanted.get(1) ? 1 : 0)));
  }
  // The math kernel is made of the products above.
  if (!name.starts_with("aten::_scaled_dot_product_") ||
      absl::StrContains(name, "_math"))
    return nullptr;
  const bool backward = name.ends_with("_backward");
  const int query = backward ? 1 : 0;
  const std::int64_t pairs =
      size(query) / side(query, -1) * side(query + 1, -2);
  return std::make_unique<Cost>(
      pairs * (side(query, -1) + side(query + 2, -1)) * (backward ? 2 : 1));
}

std::unique_ptr<at::ObserverContext> Enter(const at::RecordFunction& call) {
  if (is_in_counted_call) return nullptr;
  std::unique_ptr<Cost> cost = CostOf(call);
  is_in_counted_call = cost != nullptr;
  return cost;
}

void Leave(const at::RecordFunction& call, at::ObserverContext* context) {
  if (context == nullptr) return;
  is_in_counted_call = false;
  // An operation that threw has no result.
  if (call.outputs().empty()) return;
  const Cost& cost = *static_cast<Cost*>(context);
  counted_flops += 2 * cost.products *
                   (cost.per_output ? call.outputs()[0].toTensor().numel() : 1);
}

}  // namespace

std::int64_t CountFlops(absl::FunctionRef<void()> work) {
  const std::int64_t before = counted_flops;
  const at::CallbackHandle handle =
      at::addThreadLocalCallback(at::RecordFunctionCallback(Enter, Leave)
                                     .needsInputs(true)
                                     .needsOutputs(true)
                                     .scopes({at::RecordScope::FUNCTION}));
  const absl::Cleanup remove = [handle] { at::removeCallback(handle); };
  work();
  return counted_flops - before;
}

double PeakFlops(std::string_view device) {
  // The first match counts. A MIG instance is only a part of its GPU.
  constexpr std::pair<std::string_view, double> kPeaks[] = {
      {" MIG ", 0},          {" A100", 312e12},     {" H100 PCIe", 756e12},
      {" H100 NVL", 835e12}, {" H200 NVL", 835e12}, {" H100", 989e12},
      {" H200", 989e12},     {" B200", 2250e12},    {" L40S", 362e12}};
  if (absl::StrContains(device, "RTX")) return 0;
  for (const auto& [name, peak] : kPeaks) {
    if (absl::StrContains(device, name)) return peak;
  }
  return 0;
}

void SpeedMeter::Measure(std::span<const SizedBatch> batches,
                         absl::FunctionRef<void()> learn) {
  // Counting slows an update, so those in between are scaled from the last.
  constexpr int kCountEvery = 100;
  double samples = 0;
  double tokens = 0;
  for (const SizedBatch& batch : batches) {
    samples += batch.samples;
    if (!options_.has_tokens) continue;
    if (const at::Tensor* const input = batch.tensors.Find("input"))
      tokens += input->numel();
  }
  const double items = options_.has_tokens ? tokens : samples;
  if (options_.peak_flops > 0 && items > 0 && updates_++ % kCountEvery == 0) {
    flops_per_item_ = CountFlops(learn) / items;
  } else {
    learn();
  }
  done_.samples += samples;
  done_.tokens += tokens;
  done_.flops += flops_per_item_ * items;
}

Metrics SpeedMeter::Take(double seconds, bool is_last) {
  const double span = seconds - since_;
  if (done_.samples == 0 || span <= 0 || (span < 1 && !is_last)) return {};
  since_ = seconds;
  const Work done = std::exchange(done_, {});
  Metrics speed = {{kSampleRateName, options_.ranks * done.samples / span}};
  if (done.tokens > 0)
    speed[kTokenRateName] = options_.ranks * done.tokens / span;
  if (done.flops > 0)
    speed[kShareOfPeakName] = done.flops / span / options_.peak_flops;
  return speed;
}

}  // namespace sconce::internal
