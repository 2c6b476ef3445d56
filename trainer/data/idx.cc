#include <ATen/EmptyTensor.h>

#include <algorithm>
#include <filesystem>
#include <future>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "sconce/base/files.h"
#include "sconce/base/status.h"
#include "sconce/modules/kernels/simd.h"
#include "sconce/registry/registry.h"
#include "sconce/trainer/data/data_module.h"
#include "sconce/trainer/data/idx.pb.h"
#include "sconce/trainer/data/idx_format.h"
#include "sconce/trainer/data/new_inputs.h"
#include "sconce/trainer/data/sample_identities.h"
#include "sconce/trainer/data/tensor_dataset.h"

namespace sconce {
namespace {

constexpr std::int64_t kMostClasses = 1 << 20;

struct IdxFile {
  std::string path;
  at::Tensor values;
};

struct Samples {
  IdxFile images;
  IdxFile labels;
};

absl::Status BadFile(const IdxFile& file, const std::string& cause) {
  return absl::InvalidArgumentError(absl::StrCat(file.path, ": ", cause));
}

absl::StatusOr<IdxFile> ReadIdxFile(const std::string& path) {
  ABSL_ASSIGN_OR_RETURN(const std::string bytes,
                        ReadFile(LocalFileSystem(), path, kMostIdxBytes));
  const absl::StatusOr<at::Tensor> values = ParseIdx(bytes);
  ABSL_RETURN_IF_ERROR(WithContext(values.status(), path));
  return IdxFile{path, *values};
}

// Checks them, and gives grey ones their channel.
absl::StatusOr<IdxFile> AsImages(absl::StatusOr<IdxFile> file) {
  ABSL_ASSIGN_OR_RETURN(IdxFile images, std::move(file));
  if (images.values.dim() < 2) {
    return BadFile(images, "has one dimension, as labels do");
  }
  if (images.values.is_floating_point() &&
      !images.values.to(at::kFloat).isfinite().all().item<bool>()) {
    return BadFile(images, "holds NaN, or a number too large for 32 bits");
  }
  if (images.values.dim() == 3) images.values.unsqueeze_(1);
  return images;
}

class IdxFolder {
 public:
  static absl::StatusOr<IdxFolder> Open(const IdxConfig& config) {
    ABSL_ASSIGN_OR_RETURN(auto names, LocalFileSystem().List(config.path()));
    return IdxFolder(config, std::move(names));
  }

  const char* test_split() const { return Has("t10k") ? "t10k" : "test"; }

  bool Has(std::string_view split) const {
    return Find(split, "images") != nullptr || Find(split, "labels") != nullptr;
  }

  absl::StatusOr<IdxFile> Read(std::string_view split,
                               std::string_view kind) const {
    const std::string* const name = Find(split, kind);
    if (name == nullptr) {
      return absl::NotFoundError(absl::StrCat(config_.path(), ": has no file ",
                                              Start(split, kind), "*"));
    }
    return ReadIdxFile(std::filesystem::path(config_.path()) / *name);
  }

 private:
  IdxFolder(IdxConfig config, std::vector<std::string> names)
      : config_(std::move(config)), names_(std::move(names)) {}

  std::string Start(std::string_view split, std::string_view kind) const {
    return absl::StrCat(config_.prefix(), split, "-", kind);
  }

  // The names are sorted, so an unpacked file is preferred to its ".gz".
  const std::string* Find(std::string_view split, std::string_view kind) const {
    for (const std::string& name : names_) {
      if (name.starts_with(Start(split, kind)) &&
          std::filesystem::is_regular_file(
              std::filesystem::path(config_.path()) / name)) {
        return &name;
      }
    }
    return nullptr;
  }

  IdxConfig config_;
  std::vector<std::string> names_;
};

absl::StatusOr<Samples> ReadSamples(const IdxFolder& folder,
                                    std::string_view split) {
  ABSL_ASSIGN_OR_RETURN(IdxFile images, AsImages(folder.Read(split, "images")));
  ABSL_ASSIGN_OR_RETURN(IdxFile labels, folder.Read(split, "labels"));
  if (labels.values.dim() != 1 || labels.values.is_floating_point()) {
    return BadFile(labels, "labels must be integers in one dimension");
  }
  if (labels.values.size(0) != images.values.size(0)) {
    return BadFile(labels, absl::StrCat("has ", labels.values.size(0),
                                        " labels, but ", images.path, " has ",
                                        images.values.size(0), " samples"));
  }
  labels.values = labels.values.to(at::kLong);
  if (labels.values.min().item<std::int64_t>() < 0 ||
      labels.values.max().item<std::int64_t>() >= kMostClasses) {
    return BadFile(
        labels, absl::StrCat("labels must lie from 0 to ", kMostClasses - 1));
  }
  return Samples{std::move(images), std::move(labels)};
}

DataSpec SpecOf(const Samples& samples) {
  return {.input_shape = samples.images.values.sizes().slice(1).vec(),
          .num_classes = samples.labels.values.max().item<std::int64_t>() + 1};
}

// One pass, where a cast and a division would each wake the other threads.
at::Tensor AsFloats(const at::Tensor& gathered) {
  if (gathered.scalar_type() != at::kByte) return gathered.to(at::kFloat);
  const at::Tensor bytes = gathered.contiguous();
  at::Tensor floats(at::detail::empty_cpu(bytes.sizes(), at::kFloat));
  internal::kernels::Vectorized(
      [from = bytes.const_data_ptr<std::uint8_t>(), count = bytes.numel(),
       to = floats.mutable_data_ptr<float>()]<typename>() SCONCE_INLINE {
        for (std::int64_t i = 0; i < count; ++i)
          to[i] = static_cast<float>(from[i]) / 255;
      });
  return floats;
}

// Bytes stay bytes until gathered: a quarter of the memory, and of its traffic.
class IdxSamples : public TensorDataset, public IdentifiedSamples {
 public:
  explicit IdxSamples(const TensorDict& stored)
      : TensorDataset(stored,
                      [](const BatchRequest& /*request*/, TensorDict& batch) {
                        batch.Set("input", AsFloats(batch.at("input")));
                      }),
        stored_(stored) {}

  SampleIdentities Identify(const SplitBy& by) override {
    SampleIdentities identities;
    internal::AppendRows(stored_, by, identities);
    return identities;
  }

 private:
  TensorDict stored_;
};

std::shared_ptr<Dataset> AsDataset(const Samples& samples) {
  return std::make_shared<IdxSamples>(TensorDict{
      {"input", samples.images.values}, {"target", samples.labels.values}});
}

class IdxData : public DataModule {
 public:
  using Config = IdxConfig;
  using DataModule::DataModule;

  static absl::StatusOr<std::unique_ptr<IdxData>> Create(
      const Config& config, const SplitPlan& plan) {
    ABSL_ASSIGN_OR_RETURN(const IdxFolder folder, IdxFolder::Open(config));
    const char* const split = folder.test_split();
    // Unpacking is most of the wait for the first step.
    std::future<absl::StatusOr<Samples>> reading;
    if (folder.Has(split))
      reading = std::async([&] { return ReadSamples(folder, split); });
    ABSL_ASSIGN_OR_RETURN(const Samples train, ReadSamples(folder, "train"));
    DataSpec spec = SpecOf(train);
    std::shared_ptr<Dataset> test_set;
    if (reading.valid()) {
      ABSL_ASSIGN_OR_RETURN(const Samples test, reading.get());
      const DataSpec test_spec = SpecOf(test);
      if (test_spec.input_shape != spec.input_shape) {
        return BadFile(
            test.images,
            "its samples differ in shape from those of " + train.images.path);
      }
      spec.num_classes = std::max(spec.num_classes, test_spec.num_classes);
      test_set = AsDataset(test);
    }
    if (plan.fitted != nullptr)
      spec.num_classes =
          std::max(spec.num_classes, plan.fitted->spec.num_classes);
    ABSL_ASSIGN_OR_RETURN(DataSplits splits,
                          SplitDataset(plan, AsDataset(train), test_set));
    return std::make_unique<IdxData>(spec, std::move(splits));
  }
};
SCONCE_REGISTER(DataModule, IdxData);

absl::StatusOr<IdxFile> ReadNewImages(const IdxConfig& config) {
  if (!std::filesystem::is_directory(config.path()))
    return ReadIdxFile(config.path());
  ABSL_ASSIGN_OR_RETURN(const IdxFolder folder, IdxFolder::Open(config));
  return folder.Read(folder.test_split(), "images");
}

class IdxInputs : public NewInputs {
 public:
  using Config = IdxConfig;

  IdxInputs(const Config& config, const FittedData& fitted) {
    const IdxFile images = OrThrow(AsImages(ReadNewImages(config)));
    const at::IntArrayRef shape = images.values.sizes().slice(1);
    TORCH_CHECK(shape == fitted.spec.input_shape, images.path,
                ": its samples are ", absl::StrJoin(shape, "x"),
                ", and those of training were ",
                absl::StrJoin(fitted.spec.input_shape, "x"));
    images_ = images.values;
  }

  std::int64_t size() const override { return images_.size(0); }

  TensorDict Gather(const BatchRequest& request) override {
    return {{"input", AsFloats(images_.index_select(0, request.indices))}};
  }

 private:
  at::Tensor images_;
};
SCONCE_REGISTER(NewInputs, IdxInputs);

}  // namespace
}  // namespace sconce
