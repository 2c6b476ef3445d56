#include "sconce/trainer/logging/tensorboard_values.h"

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "absl/strings/numbers.h"
#include "sconce/base/utf8.h"
#include "sconce/config/schema/field_path.h"
#include "sconce/config/schema/printer.h"
#include "sconce/config/schema/schema.h"
#include "sconce/config/schema/value.h"
#include "sconce/config/validate.h"
#include "sconce/trainer/logging/png_codec.h"

namespace sconce::internal::tensorboard {
namespace {

Hyperparameters::Setting& AddSetting(const FieldPath& path,
                                     Hyperparameters::Start& out) {
  Hyperparameters::Entry& entry = *out.add_entries();
  entry.set_name(ValidUtf8(path.text()));
  return *entry.mutable_setting();
}

void SetFromField(const Message& parent, const FieldDescriptor& field,
                  Hyperparameters::Setting& setting) {
  constexpr double kLargestExactInteger = 0x1p53 - 1;
  const Reflection& reflection = *parent.GetReflection();
  const std::string printed = PrintValue(parent, field, kWholeField);
  double number = 0;
  if (!field.is_repeated() && IsString(field)) {
    setting.set_text(ValidUtf8(reflection.GetString(parent, &field)));
  } else if (!field.is_repeated() &&
             field.cpp_type() == FieldDescriptor::CPPTYPE_BOOL) {
    setting.set_flag(reflection.GetBool(parent, &field));
  } else if (field.enum_type() == nullptr &&
             absl::SimpleAtod(printed, &number) &&
             (IsFloating(field) || std::abs(number) <= kLargestExactInteger)) {
    setting.set_number(number);
  } else {
    setting.set_text(ValidUtf8(printed));
  }
}

void AddSettings(const Message& message, const FieldPath& path,
                 Hyperparameters::Start& out) {
  std::vector<const FieldDescriptor*> fields;
  message.GetReflection()->ListFields(message, &fields);
  for (const FieldDescriptor* field : fields) {
    const FieldPath inner = path.Field(*field);
    if (field->message_type() == nullptr || field->is_map()) {
      SetFromField(message, *field, AddSetting(inner, out));
    } else if (field->is_repeated()) {
      for (const int i : ValueIndices(message, *field)) {
        AddSettings(GetMessage(message, *field, i), inner.Item(i), out);
      }
    } else {
      if (field->is_extension()) {
        AddSetting(path, out).set_text(field->full_name());
      }
      AddSettings(GetMessage(message, *field), inner, out);
    }
  }
}

}  // namespace

std::optional<Histogram> HistogramOf(const at::Tensor& values) {
  constexpr int kBuckets = 30;
  const at::Tensor all = values.to(at::kCPU, at::kDouble);
  const at::Tensor finite = all.masked_select(all.isfinite());
  if (finite.numel() == 0) return std::nullopt;
  const std::span<const double> numbers(finite.const_data_ptr<double>(),
                                        finite.numel());
  const auto [low, high] = std::ranges::minmax(numbers);
  // Halves, since the whole range may overflow.
  const double half_range = high / 2 - low / 2;
  const int buckets = half_range > 0 ? kBuckets : 1;
  std::vector<double> counts(buckets);
  double sum = 0;
  double sum_squares = 0;
  for (const double number : numbers) {
    const double place = buckets > 1 ? (number / 2 - low / 2) / half_range : 0;
    ++counts[std::min(static_cast<int>(place * buckets), buckets - 1)];
    sum += number;
    sum_squares += number * number;
  }
  Histogram histogram;
  histogram.set_min(low);
  histogram.set_max(high);
  histogram.set_count(static_cast<double>(numbers.size()));
  histogram.set_sum(sum);
  histogram.set_sum_squares(sum_squares);
  for (int i = 0; i < buckets; ++i) {
    histogram.add_bucket_limit(std::lerp(low, high, (i + 1.0) / buckets));
    histogram.add_bucket(counts[i]);
  }
  return histogram;
}

Image ImageOf(const at::Tensor& image) {
  Image encoded;
  encoded.set_channels(image.size(0));
  encoded.set_height(image.size(1));
  encoded.set_width(image.size(2));
  encoded.set_png(EncodePng(image));
  return encoded;
}

Tensor TextOf(std::string_view text) {
  Tensor tensor;
  tensor.set_type(Tensor::STRING);
  tensor.mutable_shape()->add_dim()->set_size(1);
  tensor.add_strings(ValidUtf8(text));
  return tensor;
}

Hyperparameters::Start SettingsOf(const Message& config) {
  const std::unique_ptr<Message> filled(config.New());
  filled->CopyFrom(config);
  FillDefaults(filled.get());
  Hyperparameters::Start start;
  AddSettings(*filled, FieldPath(), start);
  return start;
}

}  // namespace sconce::internal::tensorboard
