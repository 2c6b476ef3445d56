#include "sconce/modules/onnx/onnx_file.h"

#include <onnx/checker.h>

#include <string_view>
#include <utility>

#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "sconce/base/files.h"
#include "sconce/base/status.h"

namespace sconce::internal::to_onnx {
namespace {

constexpr int kIrVersion = 8;

std::string_view BytesOf(const at::Tensor& tensor) {
  return {static_cast<const char*>(tensor.const_data_ptr()), tensor.nbytes()};
}

void Set(onnx::StringStringEntryProto& entry, const std::string& key,
         const std::string& value) {
  entry.set_key(key);
  entry.set_value(value);
}

onnx::TensorProto Described(const std::string& name, const at::Tensor& tensor) {
  onnx::TensorProto proto;
  proto.set_name(name);
  proto.set_data_type(OnnxType(tensor.scalar_type()));
  proto.mutable_dims()->Add(tensor.sizes().begin(), tensor.sizes().end());
  return proto;
}

}  // namespace

void WriteOnnxFile(Graph graph,
                   const std::map<std::string, std::string>& metadata,
                   std::uint64_t most_inline_bytes,
                   const std::filesystem::path& path) {
  onnx::ModelProto model;
  model.set_ir_version(kIrVersion);
  model.set_producer_name("Sconce");
  model.add_opset_import()->set_version(kOpset);
  for (const auto& [key, value] : metadata)
    Set(*model.add_metadata_props(), key, value);
  onnx::GraphProto& proto = *model.mutable_graph() = std::move(graph.proto());
  proto.set_name("model");

  // The checker sees the constants as inputs, and so needs no copy of them.
  onnx::ModelProto bare = model;
  std::uint64_t bytes = 0;
  for (const auto& [name, tensor] : graph.constants()) {
    onnx::ValueInfoProto& input = *bare.mutable_graph()->add_input();
    input.set_name(name);
    input.mutable_type()->mutable_tensor_type()->set_elem_type(
        OnnxType(tensor.scalar_type()));
    onnx::TensorShapeProto& shape =
        *input.mutable_type()->mutable_tensor_type()->mutable_shape();
    for (const std::int64_t size : tensor.sizes())
      shape.add_dim()->set_dim_value(size);
    bytes += tensor.nbytes();
  }
  onnx::checker::check_model(bare, /*full_check=*/true);

  const std::filesystem::path data_path = path.string() + ".data";
  std::vector<std::string_view> outside;
  std::uint64_t offset = 0;
  for (const auto& [name, tensor] : graph.constants()) {
    onnx::TensorProto& stored = *proto.add_initializer() =
        Described(name, tensor);
    if (bytes <= most_inline_bytes || tensor.nbytes() < 1024) {
      stored.set_raw_data(BytesOf(tensor));
      continue;
    }
    stored.set_data_location(onnx::TensorProto::EXTERNAL);
    Set(*stored.add_external_data(), "location", data_path.filename());
    Set(*stored.add_external_data(), "offset", absl::StrCat(offset));
    Set(*stored.add_external_data(), "length", absl::StrCat(tensor.nbytes()));
    offset += outside.emplace_back(BytesOf(tensor)).size();
  }
  FileSystem& files = LocalFileSystem();
  OrThrow(MakeFolders(files, std::filesystem::absolute(path).parent_path()));
  if (!outside.empty()) {
    // An older graph must not be left beside other weights than its own.
    OrThrow(WriteFileAtomically(
        files, data_path, [&](WritableFile& file) -> absl::Status {
          for (const std::string_view part : outside)
            ABSL_RETURN_IF_ERROR(file.Append(part));
          return OrThrow(files.KindOf(path)) == FileKind::kFile
                     ? files.Remove(path)
                     : absl::OkStatus();
        }));
  }
  OrThrow(WriteFileAtomically(files, path, model.SerializeAsString()));
}

}  // namespace sconce::internal::to_onnx
