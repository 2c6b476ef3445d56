#ifndef SCONCE_MODULES_ZOO_VISION_EFFICIENTNET_PRESETS_H_
#define SCONCE_MODULES_ZOO_VISION_EFFICIENTNET_PRESETS_H_

#include <string>

#include "absl/strings/str_cat.h"
#include "sconce/modules/zoo/vision/efficientnet.pb.h"

namespace sconce::internal {

// A published EfficientnetConfig, as text.
inline std::string EfficientnetPreset(EfficientnetConfig::Preset preset) {
  constexpr char kFirstStages[] = R"(
    stem_channels: 32
    stages { channels: 16 expand_ratio: 1 }
    stages { channels: 24 layers: 2 stride: 2 }
    stages { channels: 40 layers: 2 stride: 2 kernel_size: 5 }
    stages { channels: 80 layers: 3 stride: 2 }
    stages { channels: 112 layers: 3 kernel_size: 5 }
    stages { channels: 192 layers: 4 stride: 2 kernel_size: 5 }
    stages { channels: 320 })";
  // In the order of the enum.
  constexpr const char* kSizes[] = {
      "width_mult: 1 depth_mult: 1 dropout: 0.2",
      "width_mult: 1 depth_mult: 1.1 dropout: 0.2",
      "width_mult: 1.1 depth_mult: 1.2 dropout: 0.3",
      "width_mult: 1.2 depth_mult: 1.4 dropout: 0.3",
      "width_mult: 1.4 depth_mult: 1.8 dropout: 0.4",
      "width_mult: 1.6 depth_mult: 2.2 dropout: 0.4",
      "width_mult: 1.8 depth_mult: 2.6 dropout: 0.5",
      "width_mult: 2 depth_mult: 3.1 dropout: 0.5",
      R"(stem_channels: 24 dropout: 0.2
    stages { channels: 24 layers: 2 expand_ratio: 1 fused: true }
    stages { channels: 48 layers: 4 stride: 2 expand_ratio: 4 fused: true }
    stages { channels: 64 layers: 4 stride: 2 expand_ratio: 4 fused: true }
    stages { channels: 128 layers: 6 stride: 2 expand_ratio: 4 }
    stages { channels: 160 layers: 9 }
    stages { channels: 256 layers: 15 stride: 2 })",
      R"(stem_channels: 24 dropout: 0.3
    stages { channels: 24 layers: 3 expand_ratio: 1 fused: true }
    stages { channels: 48 layers: 5 stride: 2 expand_ratio: 4 fused: true }
    stages { channels: 80 layers: 5 stride: 2 expand_ratio: 4 fused: true }
    stages { channels: 160 layers: 7 stride: 2 expand_ratio: 4 }
    stages { channels: 176 layers: 14 }
    stages { channels: 304 layers: 18 stride: 2 }
    stages { channels: 512 layers: 5 })",
      R"(stem_channels: 32 dropout: 0.4
    stages { channels: 32 layers: 4 expand_ratio: 1 fused: true }
    stages { channels: 64 layers: 7 stride: 2 expand_ratio: 4 fused: true }
    stages { channels: 96 layers: 7 stride: 2 expand_ratio: 4 fused: true }
    stages { channels: 192 layers: 10 stride: 2 expand_ratio: 4 }
    stages { channels: 224 layers: 19 }
    stages { channels: 384 layers: 25 stride: 2 }
    stages { channels: 640 layers: 7 })",
  };
  static_assert(std::size(kSizes) == EfficientnetConfig::Preset_ARRAYSIZE);
  if (preset >= EfficientnetConfig::V2_S) {
    return absl::StrCat(kSizes[preset],
                        " width_mult: 1 depth_mult: 1 last_channels: 1280"
                        " norm_eps: 1e-3 norm_momentum: 0.1");
  }
  return absl::StrCat(kSizes[preset], kFirstStages,
                      preset >= EfficientnetConfig::B5
                          ? " norm_eps: 1e-3 norm_momentum: 0.01"
                          : " norm_eps: 1e-5 norm_momentum: 0.1");
}

}  // namespace sconce::internal

#endif  // SCONCE_MODULES_ZOO_VISION_EFFICIENTNET_PRESETS_H_
