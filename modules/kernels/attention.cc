#include "sconce/modules/kernels/attention.h"

#include <ATen/ATen.h>
#include <ATen/record_function.h>

#include <array>
#include <cmath>
#include <string>

#include "sconce/modules/kernels/attention_head.h"
#include "sconce/modules/kernels/node.h"
#include "sconce/modules/kernels/parallel.h"
#include "sconce/modules/kernels/replacement.h"

namespace sconce::internal::kernels {
namespace {

// The memory of [samples, heads, length, width].
template <typename Float>
struct Heads {
  Float* At(std::int64_t sample, std::int64_t head) const {
    return data + sample * strides[0] + head * strides[1];
  }
  Matrix In(std::int64_t sample, std::int64_t head) const {
    return {At(sample, head), strides[2], strides[3]};
  }
  OutputRows Out(std::int64_t sample, std::int64_t head) const {
    return {At(sample, head), strides[2]};
  }

  Float* data;
  std::array<std::int64_t, 4> strides;
};

// Queries, keys and values.
template <typename Float>
using Triple = std::array<Heads<Float>, 3>;

template <typename Float>
Heads<Float> HeadsOf(Float* data, const at::Tensor& x) {
  return {data, {x.stride(0), x.stride(1), x.stride(2), x.stride(3)}};
}

// Laid out as [samples, length, heads, width], as the next projection reads it.
at::Tensor NewHeads(at::IntArrayRef shape) {
  const std::int64_t row = shape[1] * shape[3];
  return at::detail::empty_strided_cpu(
      shape, {shape[2] * row, shape[3], row, 1}, at::kFloat);
}

struct Problem {
  // Each task has whole groups, of the heads that share keys and values.
  int Tasks() const {
    constexpr std::int64_t kMultiplicationsPerThread = 65536;
    return TasksFor(samples * heads * form.queries * form.keys * form.width,
                    kMultiplicationsPerThread);
  }

  // ATen is faster with too few queries to fill a vector, and shares out a
  // head among threads. Whoever turns its flash kernel off wants the plain one.
  bool Suits() const {
    return form.queries >= 8 && samples * groups >= Tasks() &&
           at::globalContext().userEnabledFlashSDP();
  }

  // Calls `body(sample, head, group)`, and for a group's heads in order.
  template <typename Body>
  void ForEachHead(const Body& body) const {
    const int tasks = Tasks();
    const std::int64_t size = heads / groups;
    RunTasks(tasks, [&](int task) {
      const Range share = ShareOf(samples * groups, task, tasks);
      for (std::int64_t i = share.begin * size; i < share.end * size; ++i)
        body(i / heads, i % heads, i % heads / size);
    });
  }

  // Returns the softmax's normalizers.
  at::Tensor Forward(const Triple<const float>& in,
                     const Heads<float>& result) const {
    at::Tensor normalizers = NewFloats({samples, heads, 2, form.queries});
    ForEachHead(
        [&](std::int64_t sample, std::int64_t head, std::int64_t group) {
          AttendHead(
              form,
              {in[0].In(sample, head), in[1].In(sample, group),
               in[2].In(sample, group)},
              result.Out(sample, head),
              Write(normalizers) + (sample * heads + head) * 2 * form.queries);
        });
    return normalizers;
  }

  void Backward(const Triple<const float>& in, const at::Tensor& normalizers,
                const Heads<const float>& gradient,
                const Triple<float>& out) const {
    ForEachHead(
        [&](std::int64_t sample, std::int64_t head, std::int64_t group) {
          DifferentiateHead(
              form,
              {in[0].In(sample, head), in[1].In(sample, group),
               in[2].In(sample, group)},
              Read(normalizers) + (sample * heads + head) * 2 * form.queries,
              gradient.In(sample, head),
              {out[0].Out(sample, head), out[1].Out(sample, group),
               out[2].Out(sample, group), head % (heads / groups) != 0});
        });
  }

  at::Tensor Stock(const Tensors& in) const {
    return at::scaled_dot_product_attention(
        in[0], in[1], in[2], {}, 0, form.causal, form.scale, groups != heads);
  }

  // Part `index` of a tensor that is [samples, length, parts * heads * width].
  template <typename Float>
  Heads<Float> Part(Float* data, const at::Tensor& x, int index = 0) const {
    const std::int64_t step = x.stride(2);
    return {data + index * heads * form.width * step,
            {x.stride(0), form.width * step, x.stride(1), step}};
  }

  template <typename Float>
  Triple<Float> Parts(Float* data, const at::Tensor& x) const {
    return {Part(data, x, 0), Part(data, x, 1), Part(data, x, 2)};
  }

  std::int64_t samples;
  std::int64_t heads;
  std::int64_t groups;
  AttentionForm form;
};

float ScaleOf(std::optional<double> scale, std::int64_t width) {
  return static_cast<float>(scale.value_or(1 / std::sqrt(width)));
}

class AttentionBackward : public KernelNode {
 public:
  explicit AttentionBackward(const Problem& problem) : problem_(problem) {}

  std::string name() const override { return "sconce::AttentionBackward"; }

 private:
  Tensors Backward(const at::Tensor& gradient) override {
    const Tensors inputs = {Saved(0), Saved(1), Saved(2)};
    Tensors results;
    Triple<const float> in;
    Triple<float> out;
    for (int i = 0; i < 3; ++i) {
      results.push_back(NewHeads(inputs[i].sizes()));
      in[i] = HeadsOf(Read(inputs[i]), inputs[i]);
      out[i] = HeadsOf(Write(results[i]), results[i]);
    }
    problem_.Backward(in, Saved(3), HeadsOf(Read(gradient), gradient), out);
    return results;
  }

  Tensors StockBackward(const at::Tensor& gradient) override {
    return Differentiate({Saved(0), Saved(1), Saved(2)}, gradient,
                         [&](const Tensors& in) { return problem_.Stock(in); });
  }

  Problem problem_;
};

std::optional<at::Tensor> Attention(const at::Tensor& q, const at::Tensor& k,
                                    const at::Tensor& v,
                                    const std::optional<at::Tensor>& mask,
                                    double dropout, bool causal,
                                    std::optional<double> scale, bool grouped) {
  if (mask.has_value() || dropout != 0 || !IsPlain(q) || !IsPlain(k) ||
      !IsPlain(v) || q.dim() != 4 || k.dim() != 4 || k.sizes() != v.sizes() ||
      k.size(0) != q.size(0) || k.size(3) != q.size(3) ||
      (grouped ? q.size(1) % k.size(1) != 0 : q.size(1) != k.size(1))) {
    return std::nullopt;
  }
  const Problem problem = {.samples = q.size(0),
                           .heads = q.size(1),
                           .groups = k.size(1),
                           .form = {.queries = q.size(2),
                                    .keys = k.size(2),
                                    .width = q.size(3),
                                    .causal = causal,
                                    .scale = ScaleOf(scale, q.size(3))}};
  if (!problem.Suits()) return std::nullopt;
  at::Tensor result = NewHeads(q.sizes());
  const at::Tensor normalizers = problem.Forward(
      {HeadsOf(Read(q), q), HeadsOf(Read(k), k), HeadsOf(Read(v), v)},
      HeadsOf(Write(result), result));
  if (auto* node = Attach<AttentionBackward>(result, {&q, &k, &v}, problem)) {
    for (const at::Tensor* saved : {&q, &k, &v, &normalizers})
      node->Save(*saved);
  }
  return result;
}
const Replacement<at::_ops::scaled_dot_product_attention, Attention> kAttention;

class JoinedAttentionBackward : public KernelNode {
 public:
  explicit JoinedAttentionBackward(const Problem& problem)
      : problem_(problem) {}

  std::string name() const override {
    return "sconce::JoinedAttentionBackward";
  }

 private:
  Tensors Backward(const at::Tensor& gradient) override {
    const at::Tensor joined = Saved(0);
    const at::Tensor result = NewFloats(joined.sizes());
    problem_.Backward(problem_.Parts(Read(joined), joined), Saved(1),
                      problem_.Part(Read(gradient), gradient),
                      problem_.Parts(Write(result), result));
    return {result};
  }

  Tensors StockBackward(const at::Tensor& gradient) override {
    return Differentiate({Saved(0)}, gradient, [&](const Tensors& in) {
      const at::Tensor heads = in[0].unflatten(2, {3, problem_.heads, -1});
      return problem_.Stock(heads.transpose(1, 3).unbind(2))
          .transpose(1, 2)
          .flatten(2);
    });
  }

  Problem problem_;
};

}  // namespace

std::optional<at::Tensor> JoinedAttention(const at::Tensor& joined,
                                          std::int64_t head_width, bool causal,
                                          std::optional<double> scale) {
  if (!FastKernels::enabled() || !IsPlain(joined) || joined.dim() != 3 ||
      joined.size(2) % (3 * head_width) != 0)
    return std::nullopt;
  const std::int64_t length = joined.size(1);
  const std::int64_t heads = joined.size(2) / (3 * head_width);
  const Problem problem = {.samples = joined.size(0),
                           .heads = heads,
                           .groups = heads,
                           .form = {.queries = length,
                                    .keys = length,
                                    .width = head_width,
                                    .causal = causal,
                                    .scale = ScaleOf(scale, head_width)}};
  if (!problem.Suits()) return std::nullopt;
  RECORD_FUNCTION("sconce::joined_attention",
                  std::vector<c10::IValue>({joined}));
  at::Tensor result = NewFloats({problem.samples, length, heads * head_width});
  const at::Tensor normalizers = problem.Forward(
      problem.Parts(Read(joined), joined), problem.Part(Write(result), result));
  if (auto* node =
          Attach<JoinedAttentionBackward>(result, {&joined}, problem)) {
    node->Save(joined);
    node->Save(normalizers);
  }
  return result;
}

}  // namespace sconce::internal::kernels
