// Tests of kernel generation and of the kernel cache. NVRTC needs no GPU, so they run in every
// build with CUDA.

#if FEMTOBARN_CUDA

#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include <csignal>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <thread>

#include "core/error_message.hpp"
#include "femtobarn/core/interrupt.hpp"
#include "femtobarn/stats.hpp"
#include "graph/backend/cuda/cache.hpp"
#include "graph/backend/cuda/compiler.hpp"
#include "graph/backend/cuda/fused_source.hpp"
#include "graph/backend/cuda/source.hpp"
#include "graph/backend/kernel_selection.hpp"
#include "stats/inference/kernel_fit.hpp"
#include "stats/likelihood/unbinned_term.hpp"
#include "support/devices.hpp"

namespace femtobarn::stats {
namespace {

namespace fs = std::filesystem;

std::string generate_source(const Shape& model) {
  const auto likelihood = make_unbinned_graph({model, {}, false});
  const Plan& plan = likelihood->get_plan(LikelihoodGraph::Outputs::hessian);
  return graph::cuda::generate_rows_source(plan, plan.samples[0].program);
}

/// Returns a model with more sums than a GPU thread has registers.
Shape make_many_peaks(const Observable& x, const std::string& name) {
  std::vector<Shape> shapes;
  std::vector<Expr> yields;
  for (int k = 0; k < 6; ++k) {
    shapes.push_back(Gaussian(x, Parameter(format_message(name, 'm', k), k),
                              Parameter(format_message(name, 's', k), 1)));
    yields.push_back(Parameter(format_message(name, 'y', k), 1));
  }
  return Sum(shapes, Yields{yields});
}

const std::string small_source = "__global__ void kernel(double* x) { *x += 1; }";

bool is_machine_code(const std::string& code) { return code.starts_with("\177ELF"); }

class KernelTest : public ::testing::Test {
 protected:
  void SetUp() override {
    ASSERT_NE(mkdtemp(directory_.data()), nullptr);
    setenv("FEMTOBARN_CACHE_DIR", directory_.c_str(), 1);
  }
  void TearDown() override {
    unsetenv("FEMTOBARN_CACHE_DIR");
    fs::remove_all(directory_);
  }

  [[nodiscard]] fs::path get_cache_path() const { return fs::path(directory_) / "kernels"; }

  [[nodiscard]] std::vector<fs::path> list_cache_entries() const {
    std::vector<fs::path> files;
    for (const auto& entry : fs::recursive_directory_iterator(get_cache_path())) {
      if (entry.is_regular_file()) files.push_back(entry);
    }
    return files;
  }

 private:
  std::string directory_ = fs::temp_directory_path() / "femtobarn-XXXXXX";
};

TEST_F(KernelTest, SourceContainsNoUserNamesOrConstants) {
  const auto generate_sources = [](const std::string& name, double value) {
    const Observable x(name, value, 10 + value);
    const Parameter a(name + "1", 1 + value);
    const Expr formula = parse(format_message("2 + sin(", 1.5 + value, " * a)"), {{"a", a}});
    const CrystalBall peak(x, value, a, 1 - 2 * value, formula);
    // A fraction of exactly 0 or 1 would remove a component from the model.
    const Sum sum({peak, Exponential(x, value)}, Fractions{{0.25 + 0.5 * value}});
    const auto likelihood = make_unbinned_graph({sum, {}, false}, {{a, value, 1 + value}});
    return generate_source(Convolution(Formula(x, formula + x * x), peak)) +
           generate_source(make_many_peaks(x, name)) + cuda::generate_fit_source(likelihood);
  };
  const std::string source = generate_sources("\"); boom(); //", 1);
  EXPECT_EQ(source, generate_sources("x", 0));
  EXPECT_EQ(source.find("boom"), std::string::npos);
}

TEST_F(KernelTest, CompilesEveryOpcode) {
  const Observable x("x", 0, 10);
  const Parameter a("a", 1);
  const Sum model({Voigtian(x, a, 1, 1), Landau(x, a, 1), CrystalBall(x, a, 1, 1, 2),
                   Formula(x, where(x, 2.0 + sin(a * x), 1.0))},
                  Fractions{{0.1, 0.2, 0.3}});
  EXPECT_TRUE(is_machine_code(graph::cuda::compile_source(generate_source(model), 75)));
  EXPECT_TRUE(
      is_machine_code(graph::cuda::compile_source(generate_source(make_many_peaks(x, "p")), 90)));
  const auto constrained = make_unbinned_graph({Decay(x, a, {0.1}), {}, false}, {{a, 1, 1}});
  EXPECT_TRUE(
      is_machine_code(graph::cuda::compile_source(cuda::generate_fit_source(constrained), 90)));
  for (const Expr& sigma : std::vector<Expr>{Observable("error", 0.1, 1), 1.0}) {
    const std::string source =
        cuda::generate_fit_source(make_unbinned_graph({Gaussian(x, a, sigma), {}, false}));
    EXPECT_NE(source.find("scaled_erfc"), std::string::npos);
    EXPECT_TRUE(is_machine_code(graph::cuda::compile_source(source, 90)));
  }
}

TEST_F(KernelTest, CompilesMatrixProductsForEachKindOfTensorCore) {
  const Observable x("x", 0, 10);
  Expr polynomial = 0.0;
  for (int k = 0; k < 33; ++k)
    polynomial = polynomial + Parameter(format_message('a', k), 1) * pow(x, k);
  const auto likelihood = make_unbinned_graph({Formula(x, polynomial), {}, false});
  const graph::Tape& tape = likelihood->get_tape(LikelihoodGraph::TapeKind::hessian);
  const auto call = std::ranges::find(tape.calls, 0, &graph::TapeCall::sample);
  const Plan& plan = tape.subroutines[call->subroutine].plan;
  const graph::SamplePlan& sums = plan.samples.at(0);
  ASSERT_FALSE(sums.reductions.products.empty());
  EXPECT_EQ(graph::select_kernel_kind(sums.program, sums.reductions), graph::KernelKind::fused);
  const std::string source =
      graph::cuda::generate_fused_source(plan, sums.program, sums.reductions);
  for (const int capability : {75, 80, 90})
    EXPECT_TRUE(is_machine_code(graph::cuda::compile_source(source, capability)));
}

TEST_F(KernelTest, OversizedModelIsNotCompiled) {
  const Observable x("x", 0, 10);
  std::vector<Shape> shapes;
  shapes.reserve(3000);
  for (int k = 0; k < 3000; ++k) shapes.push_back(Gaussian(x, 0.003 * k, 1));
  const Sum model(shapes, Yields{std::vector<Expr>(shapes.size(), Parameter("each", 1))});
  const auto likelihood = make_unbinned_graph({model, {}, false});
  const graph::Program& program =
      likelihood->get_plan(LikelihoodGraph::Outputs::hessian).samples[0].program;
  EXPECT_FALSE(graph::cuda::is_worth_compiling(program));
  EXPECT_EQ(graph::select_kernel_kind(program, {}), graph::KernelKind::interpreter);
}

TEST_F(KernelTest, CacheIsPrivateAndKeyedBySourceCompilerAndArchitecture) {
  EXPECT_FALSE(graph::cuda::is_cached(small_source));
  const std::string code = graph::cuda::load_or_compile(small_source, 90);
  EXPECT_TRUE(graph::cuda::is_cached(small_source));
  const fs::path entry = list_cache_entries().at(0);
  EXPECT_EQ(fs::status(get_cache_path()).permissions(), fs::perms::owner_all);
  EXPECT_EQ(fs::status(entry).permissions(), fs::perms::owner_read | fs::perms::owner_write);
  const auto write_time = fs::last_write_time(entry);
  EXPECT_EQ(graph::cuda::load_or_compile(small_source, 90), code);
  EXPECT_EQ(fs::last_write_time(entry), write_time);

  std::string stored = format_message(std::ifstream(entry).rdbuf());
  ASSERT_TRUE(stored.starts_with("NVRTC 1"));
  stored[6] = '9';  // simulates an entry from another compiler version
  std::ofstream(entry) << stored;
  EXPECT_EQ(graph::cuda::load_or_compile(small_source, 90), code);
  EXPECT_TRUE(format_message(std::ifstream(entry).rdbuf()).starts_with("NVRTC 1"));

  EXPECT_NE(graph::cuda::load_or_compile(small_source, 80), code);
  EXPECT_NE(graph::cuda::load_or_compile(small_source + "__global__ void other() {}", 90), code);
  EXPECT_EQ(list_cache_entries().size(), 3U);
}

TEST_F(KernelTest, RecompilesWhenCacheIsCorrupt) {
  const std::string code = graph::cuda::load_or_compile(small_source, 90);
  const fs::path entry = list_cache_entries().at(0);
  const std::vector<std::function<void()>> corruptions{
      [&] { std::fstream(entry).seekp(-100, std::ios::end) << "damage"; },
      [&] { fs::resize_file(entry, 0); },
      [&] { fs::resize_file(entry, std::uintmax_t{1} << 33); },
      [&] { fs::remove(entry), mkfifo(entry.c_str(), 0600); },
      [&] { fs::remove(entry), fs::create_directory(entry); },
      [&] { fs::remove_all(get_cache_path()), std::ofstream{get_cache_path()}; },
  };
  for (const auto& corrupt_cache : corruptions) {
    corrupt_cache();
    EXPECT_EQ(graph::cuda::load_or_compile(small_source, 90), code);
  }
}

TEST_F(KernelTest, IgnoresWorldWritableCache) {
  fs::create_directory(get_cache_path());
  fs::permissions(get_cache_path(), fs::perms::all);
  EXPECT_TRUE(is_machine_code(graph::cuda::load_or_compile(small_source, 90)));
  EXPECT_TRUE(fs::is_empty(get_cache_path()));
}

TEST_F(KernelTest, CompilesWithReadOnlyOrFullCache) {
  constexpr uid_t nobody = 65534;  // replaces root, which ignores permissions
  const uid_t user = geteuid();
  const uid_t owner = user == 0 ? nobody : user;
  fs::create_directory(get_cache_path());
  fs::permissions(get_cache_path().parent_path(), fs::perms::others_exec, fs::perm_options::add);
  fs::permissions(get_cache_path(), fs::perms::owner_read | fs::perms::owner_exec);
  const std::string expected = graph::cuda::compile_source(small_source, 90);
  ASSERT_EQ(chown(get_cache_path().c_str(), owner, getegid()), 0);
  ASSERT_EQ(seteuid(owner), 0);
  EXPECT_EQ(graph::cuda::load_or_compile(small_source, 90), expected);
  ASSERT_EQ(seteuid(user), 0);
  EXPECT_TRUE(fs::is_empty(get_cache_path()));

  // A write past this limit fails as it does on a full disk.
  fs::remove(get_cache_path());
  rlimit original_limit{};
  getrlimit(RLIMIT_FSIZE, &original_limit);
  const rlimit small_limit{100, original_limit.rlim_max};
  const auto handler = std::signal(SIGXFSZ, SIG_IGN);
  setrlimit(RLIMIT_FSIZE, &small_limit);
  const std::string code = graph::cuda::load_or_compile(small_source, 90);
  setrlimit(RLIMIT_FSIZE, &original_limit);
  std::ignore = std::signal(SIGXFSZ, handler);
  EXPECT_EQ(code, expected);
  EXPECT_TRUE(list_cache_entries().empty());
  EXPECT_FALSE(graph::cuda::is_cached(small_source));
}

TEST_F(KernelTest, CacheIsConsistentUnderConcurrentWritesAndRemovals) {
  const std::string code = graph::cuda::compile_source(small_source, 90);
  std::vector<std::jthread> threads;
  threads.reserve(4);
  for (int k = 0; k < 4; ++k) {
    threads.emplace_back([&] {
      for (int round = 0; round < 4; ++round) {
        EXPECT_EQ(graph::cuda::load_or_compile(small_source, 90), code);
        std::error_code ignored_error;
        if (round == 1) fs::remove_all(get_cache_path(), ignored_error);
      }
    });
  }
}

TEST_F(KernelTest, CompilationCanBeInterrupted) {
  const Observable x("x", 0, 10);
  const std::string source = cuda::generate_fit_source(
      make_unbinned_graph({Gaussian(x, Parameter("a", 1), 1), {}, false}));
  {
    const InterruptScope scope([] { throw Error("stop"); });
    // The first poll must be due, since a compilation that the driver has cached is very short.
    std::this_thread::sleep_for(std::chrono::milliseconds(60));
    EXPECT_EQ(get_error_message<Error>([&] { graph::cuda::load_or_compile(source, 90); }), "stop");
  }
  EXPECT_TRUE(is_machine_code(graph::cuda::load_or_compile(source, 90)));
}

TEST(Compiler, MissingLibraryErrorNamesPackage) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");  // a new process has not loaded NVRTC yet
  const auto compile_without_nvrtc = [] {
    setenv("FEMTOBARN_NVRTC", "/nowhere/libnvrtc.so", 1);
    std::cerr << get_error_message<DeviceError>(
        [] { graph::cuda::load_or_compile(small_source, 90); });
    std::_Exit(graph::cuda::has_compiler() ? 1 : 0);
  };
  EXPECT_EXIT(compile_without_nvrtc(), ::testing::ExitedWithCode(0),
              "pip install \"nvidia-cuda-nvrtc");
}

}  // namespace
}  // namespace femtobarn::stats

#endif
