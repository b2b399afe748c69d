// The expected answers follow NVIDIA's compatibility rules for cubins, PTX and drivers.

#include "core/gpu_selection.hpp"

#include <gtest/gtest.h>

#include "core/gpu_compatibility.hpp"
#include "femtobarn/core/error.hpp"
#include "femtobarn/core/gpu_diagnosis.hpp"

namespace femtobarn {
namespace {

/// An empty `expected` means that there must be no reason.
void expect_reason(const std::optional<std::string>& reason, std::string_view expected) {
  ASSERT_EQ(reason.has_value(), !expected.empty()) << reason.value_or("no reason");
  EXPECT_NE(reason.value_or("").find(expected), std::string::npos) << reason.value_or("");
}

TEST(GpuSelection, ComparesGpuWithBuildAndDriver) {
  struct Case {
    cuda::BuildTargets build;
    cuda::GpuProperties gpu;
    const char* expected;
  };
  const cuda::BuildTargets standard{"75-virtual,90-real", 12060};
  const std::vector<Case> cases = {
      {standard, {90, 12060}, ""},
      {standard, {90, 12000}, ""},
      {standard, {75, 12060}, ""},
      {standard, {120, 13000}, ""},
      {standard, {70, 12060}, "no code for compute capability 7.0"},
      {standard, {86, 12040}, "PTX for compute capability 8.6 needs 12.6"},
      {standard, {90, 11080}, "the driver supports CUDA 11.8"},
      {standard, {90, 12060, false}, "memory pools"},
      {{"80-real", 12060}, {89, 12020}, ""},
      {{"86-real", 12060}, {80, 12060}, "CUDAARCHS=80"},
      {{"80-real,90-real", 12060}, {100, 13000}, "no code for compute capability 10.0"},
      {{"80", 12060}, {100, 13000}, ""},
      {{"90a", 13000}, {90, 13000}, ""},
      {{"90a", 13000}, {100, 13000}, "no code"},
      {{"100f", 13000}, {103, 13000}, ""},
      {{"100f", 13000}, {120, 13000}, "no code"},
  };
  for (const auto& [build, gpu, expected] : cases) {
    SCOPED_TRACE(testing::Message() << build.architectures << " on " << gpu.capability);
    expect_reason(cuda::find_build_incompatibility(build, gpu), expected);
  }
}

TEST(GpuSelection, ComparesGpuWithNvrtc) {
  const cuda::NvrtcProperties nvrtc{13010, {75, 80, 90, 100}};
  expect_reason(cuda::find_nvrtc_incompatibility(nvrtc, {90, 13000}), "");
  expect_reason(cuda::find_nvrtc_incompatibility(nvrtc, {70, 13000}), "capability 7.0");
  expect_reason(cuda::find_nvrtc_incompatibility(nvrtc, {120, 13010}), "capability 12.0");
  expect_reason(cuda::find_nvrtc_incompatibility(nvrtc, {90, 12080}), "supports CUDA 12.8");
  expect_reason(cuda::find_nvrtc_incompatibility({11080, {90}}, {90, 13000}), "NVRTC 11.8");
}

TEST(GpuSelection, TakesFirstUsableGpuAndChecksNoLaterOne) {
  const std::vector<int> capabilities = {61, 70, 90, 80};
  std::vector<int> checked;
  const GpuCheck check = [&](int gpu) {
    checked.push_back(gpu);
    return cuda::find_build_incompatibility({"75", 13000}, {capabilities[gpu], 13000});
  };
  EXPECT_EQ(find_usable_gpu(4, check), 2);
  EXPECT_EQ(checked, (std::vector{0, 1, 2}));
  EXPECT_EQ(find_usable_gpu(2, check), std::nullopt);
  EXPECT_TRUE(select_device([](int) { return "unusable"; }).is_cpu());
}

TEST(GpuSelection, ExplainsAbsenceAndRejectsUnknownIndex) {
  EXPECT_EQ(explain_gpu_absence().has_value(), gpus().empty());
  EXPECT_THROW(diagnose_gpu(static_cast<int>(gpus().size())), ArgumentError);
}

}  // namespace
}  // namespace femtobarn
