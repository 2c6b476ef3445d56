#include "sconce/trainer/data/text_table/samples.h"

#include <algorithm>

namespace sconce::internal::text_table {
namespace {

at::Tensor Padded(const std::vector<const Sample*>& rows,
                  TokenIds Sample::* list, std::int64_t padding) {
  std::int64_t length = 0;
  for (const Sample* const row : rows)
    length = std::max(length, std::ssize(row->*list));
  at::Tensor padded = at::full({std::ssize(rows), length}, padding, at::kLong);
  for (std::int64_t i = 0; i < std::ssize(rows); ++i)
    std::ranges::copy(rows[i]->*list,
                      padded.mutable_data_ptr<std::int64_t>() + i * length);
  return padded;
}

}  // namespace

TensorDict Samples::Gather(const BatchRequest& request) {
  const auto indices = request.indices.accessor<const std::int64_t, 1>();
  std::vector<const Sample*> rows(indices.size(0));
  std::vector<double> labels(rows.size());
  for (std::int64_t i = 0; i < std::ssize(rows); ++i)
    labels[i] = (rows[i] = &samples_.at(indices[i]))->label;
  at::Tensor ids = Padded(rows, &Sample::ids, -1);
  const at::Tensor real = ids.ge(0);
  TensorDict batch = {
      {"input",
       ids.masked_fill_(~real,
                        encoder_->tokenizer().settings().padding.value_or(0))},
      {"attention_mask", real.to(at::kLong)}};
  if (std::ranges::count(spec_.extra_inputs, "token_type_ids") > 0)
    batch.Set("token_type_ids", Padded(rows, &Sample::types, 0));
  if (use_ != Use::kTraining) return batch;
  if (!spec_.has_labelled_tokens() || !spec_.target_shape.empty()) {
    batch.Set("target", Padded(rows, &Sample::targets, kIgnored));
  } else {
    const at::Tensor values = at::tensor(labels, at::kDouble);
    batch.Set("target", spec_.num_classes > 0 ? values.to(at::kLong)
                                              : values.unsqueeze(1));
  }
  return batch;
}

std::string Samples::TextOf(const at::Tensor& tokens) const {
  const at::Tensor given = tokens.to(at::kCPU, at::kInt).contiguous();
  std::span<const std::int32_t> ids(given.const_data_ptr<std::int32_t>(),
                                    given.numel());
  // An end token need not be a special one.
  if (!ids.empty() &&
      std::ranges::count(encoder_->tokenizer().settings().ends, ids.back()) > 0)
    ids = ids.first(ids.size() - 1);
  return encoder_->tokenizer().Decode(ids, /*with_special_tokens=*/false);
}

std::string Samples::AnswerOf(std::int64_t index,
                              const at::Tensor& tokens) const {
  const bool follows_prompt =
      use_ == Use::kAnswering && !encoder_->has_decoder();
  return TextOf(
      tokens.slice(0, follows_prompt ? std::ssize(samples_.at(index).ids) : 0));
}

}  // namespace sconce::internal::text_table
