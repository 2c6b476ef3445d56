#include "sconce/modules/logger.h"

#include "absl/strings/str_cat.h"

namespace sconce {
namespace {

thread_local LogRecord* current_record = nullptr;

// Training may change the original before the record is written.
at::Tensor Snapshot(const at::Tensor& tensor) {
  return tensor.detach().clone(at::MemoryFormat::Contiguous);
}

}  // namespace

LogCapture::LogCapture(LogRecord* record)
    : outer_(std::exchange(current_record, record)) {}

LogCapture::~LogCapture() { current_record = outer_; }

bool Logger::enabled() { return current_record != nullptr; }

void Logger::AddScalar(std::string_view name, const at::Tensor& value) const {
  TORCH_CHECK(value.numel() == 1, "the scalar ", FullName(name), " has shape ",
              value.sizes());
  current_record->scalars.Set(FullName(name), Snapshot(value).reshape({}));
}

void Logger::AddHistogram(std::string_view name,
                          const at::Tensor& values) const {
  current_record->histograms.Set(FullName(name), Snapshot(values).flatten());
}

void Logger::AddImage(std::string_view name, const at::Tensor& image) const {
  const at::Tensor planes = image.dim() == 2 ? image.unsqueeze(0) : image;
  const std::int64_t channels = planes.dim() == 3 ? planes.size(0) : 0;
  TORCH_CHECK(channels == 1 || channels == 3 || channels == 4, "the image ",
              FullName(name), " has shape ", image.sizes(),
              ", not [height, width] or [1, 3 or 4, height, width]");
  TORCH_CHECK(image.numel() > 0 && (image.is_floating_point() ||
                                    image.scalar_type() == at::kByte),
              "the image ", FullName(name),
              " must hold floating numbers or bytes, but is ",
              image.scalar_type(), " of shape ", image.sizes());
  current_record->images.Set(FullName(name), Snapshot(planes));
}

void Logger::AddText(std::string_view name, std::string_view text) const {
  current_record->texts[FullName(name)] = text;
}

std::string Logger::FullName(std::string_view name) const {
  return absl::StrCat(namespace_, namespace_.empty() ? "" : "/", name);
}

}  // namespace sconce
