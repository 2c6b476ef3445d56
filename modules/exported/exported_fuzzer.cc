// A changed zip archive fails its CRCs, so each input is also tried as the
// graph, and as the table of weights, of a sound one. It builds the model, but
// does not run it, since a graph may ask for any amount of work.

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "sconce/base/status.h"
#include "sconce/checkpoint/formats/tensors/memory_file.h"
#include "sconce/checkpoint/formats/torch/zip_reader.h"
#include "sconce/checkpoint/formats/torch/zip_writer.h"
#include "sconce/modules/exported/network.h"

namespace sconce::internal::exported {
namespace {

struct Bare : Network {
  using Network::Network;
  TensorDict forward(const TensorDict& batch) override { return batch; }
  Loss ComputeLoss(const TensorDict& /*batch*/,
                   const TensorDict& /*outputs*/) override {
    return {};
  }
};

void Fuzz(const ReadableFile& file) {
  CatchAsStatus([&] {
    Bare(ReadProgram(file, /*with_sample=*/true), std::nullopt);
  }).IgnoreError();
}

void FuzzRecord(std::string_view name, std::string_view bytes) {
  static const auto* const kSound =
      OrThrow(LocalFileSystem().OpenForReading(
                  "modules/exported/testdata/features.pt2"))
          .release();
  const auto reader = OrThrow(ZipReader::Open(*kSound));
  MemoryFile archive;
  ZipWriter writer(archive);
  for (const ZipReader::Entry& entry : reader->entries())
    OrThrow(writer.Add(entry.name, entry.name.ends_with(name)
                                       ? std::string(bytes)
                                       : OrThrow(reader->ReadAll(entry))));
  OrThrow(writer.Finish());
  Fuzz(archive);
}

}  // namespace
}  // namespace sconce::internal::exported

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data,
                                      std::size_t size) {
  namespace exported = sconce::internal::exported;
  const std::string input(data, data + size);
  if (input.starts_with("PK")) {
    exported::Fuzz(sconce::MemoryFile(input));
  } else {
    exported::FuzzRecord(input.starts_with("{\"config")
                             ? "model_weights_config.json"
                             : "/model.json",
                         input);
  }
  return 0;
}
